// The ops of `vector` that combine lanes. Each starts from its accumulator, and takes the lanes in
// row-major order.

#include "Reference/Structured.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::reference {
namespace {

using vector::CombiningKind;

Scalar combinerFor(Machine &m, CombiningKind kind, Type type) {
  StringRef name = stringifyCombiningKind(kind);
  bool lacksType = llvm::is_contained({"add", "mul", "and", "or", "xor"}, name);
  StringRef suffix = !lacksType ? "" : m.format(type).isFloat() ? "f" : "i";
  return m.scalar(("arith." + name + suffix).str(), 2, type);
}

/// An accumulator that is not written in place.
View startFrom(Machine &m, Value accumulator) { return m.copyOf(m.lanes(accumulator)); }

void finishSums(Machine &m, Value result, View sums) {
  closeSums(sums);
  m.define(result, std::move(sums));
}

void reduceToScalar(Machine &m, vector::ReductionOp op) {
  const View &source = m.view(op.getVector());
  const View *mask = maskAround(m, op);
  Scalar combine = combinerFor(m, op.getKind(), op.getType());
  combine.isLoose |= bitEnumContainsAny(op.getFastmath(), arith::FastMathFlags::reassoc);
  std::optional<Cell> total;
  if (op.getAcc())
    total = m.at(op.getAcc()).cell;
  for (int64_t lane = 0; lane < source.storage->size; ++lane)
    if (m.isEnabled(mask, lane))
      total = total ? combine(*total, source.get(lane)) : source.get(lane);
  // Nothing says which neutral float stands in for no lanes, nor whether a sum starts from +0.
  if (!total) {
    total = identityOf(("arith." + stringifyCombiningKind(op.getKind())).str(), *source.format);
    if (source.format->isFloat() && op.getKind() != CombiningKind::MUL)
      total->error = op.getKind() == CombiningKind::ADD ? kOpenBits : kUnbounded;
  } else if (!op.getAcc() && op.getKind() == CombiningKind::ADD && source.format->isFloat() &&
             total->isKnown() && source.format->toFloat(*total).isNegZero()) {
    total->error = std::max(total->error, kOpenBits);
  }
  m.define(op, total->settled());
}

void reduceDimensions(Machine &m, vector::MultiDimReductionOp op) {
  const View &source = m.view(op.getSource());
  const View *mask = maskAround(m, op);
  View totals = startFrom(m, op.getAcc()), spread = totals;
  spread.sizes = source.sizes;
  for (auto [dim, isReduced] : llvm::enumerate(op.getReductionMask()))
    if (isReduced)
      spread.strides.insert(spread.strides.begin() + dim, 0);
  Scalar combine = combinerFor(m, op.getKind(), op.getType());
  int64_t lane = 0;
  spread.forEachPosition([&](int64_t at) {
    if (m.isEnabled(mask, lane))
      totals.set(at, combine(totals.get(at), source.get(lane)));
    ++lane;
  });
  finishSums(m, op, totals);
}

void contractLanes(Machine &m, vector::ContractionOp op) {
  Type type = op.getResultType();
  auto promote = [&](Value factor) {
    const View &narrow = m.view(factor);
    if (narrow.format == &m.format(type))
      return narrow;
    StringRef name = narrow.format->isFloat()   ? "arith.extf"
                     : m.format(type).isFloat() ? "arith.sitofp"
                                                : "arith.extsi";
    Scalar extend = m.scalar(name, 1, factor.getType(), type);
    View wide = m.allocate(getElementTypeOrSelf(type), narrow.sizes);
    wide.forEachPosition([&](int64_t at) { wide.set(at, extend(narrow.get(at))); });
    return wide;
  };
  View operands[] = {promote(op.getLhs()), promote(op.getRhs()), startFrom(m, op.getAcc())};
  LoopNest nest(op.getIteratorTypes().size());
  for (auto [operand, map] : llvm::zip_equal(operands, op.getIndexingMapsArray()))
    nest.add(operand, map);
  Scalar multiply = combinerFor(m, CombiningKind::MUL, type);
  Scalar combine = combinerFor(m, op.getKind(), type);
  const View *mask = maskAround(m, op);
  int64_t lane = 0;
  nest.run([&](Sizes, const int64_t *at) {
    if (m.isEnabled(mask, lane++))
      operands[2].set(at[2], combine(operands[2].get(at[2]),
                                     multiply(operands[0].get(at[0]), operands[1].get(at[1]))));
  });
  finishSums(m, op, operands[2]);
}

/// A sum of floats is fused with its product.
void multiplyOuter(Machine &m, vector::OuterProductOp op) {
  View left = m.view(op.getLhs()), right = m.lanes(op.getRhs());
  Type type = op.getType();
  View result = op.getAcc() ? startFrom(m, op.getAcc()) : m.allocate(type);
  Scalar multiply = combinerFor(m, CombiningKind::MUL, type);
  Scalar combine = combinerFor(m, op.getKind(), type), fuse = m.scalar("math.fma", 3, type);
  bool isFused = result.format->isFloat() && op.getKind() == CombiningKind::ADD;
  const View *mask = maskAround(m, op);
  int64_t columns = right.storage->size;
  result.forEachPosition([&](int64_t lane) {
    Cell a = left.get(lane / columns), b = right.get(lane % columns);
    if (!op.getAcc())
      result.set(lane, m.isEnabled(mask, lane) ? multiply(a, b) : m.poison());
    else if (m.isEnabled(mask, lane))
      result.set(lane, isFused ? fuse(a, b, result.get(lane))
                               : combine(result.get(lane), multiply(a, b)));
  });
  m.define(op, std::move(result));
}

/// An inclusive scan starts from the first lane, and leaves its initial value out.
void scanLanes(Machine &m, vector::ScanOp op) {
  const View &source = m.view(op.getSource());
  View result = m.allocate(op.getDestType()), last = startFrom(m, op.getInitialValue());
  size_t dim = op.getReductionDim();
  int64_t steps = source.sizes[dim], stride = source.strides[dim];
  Scalar combine = combinerFor(m, op.getKind(), op.getDestType());
  last.forEachPosition([&](int64_t line) {
    int64_t at = line / stride * stride * steps + line % stride;
    Cell total = op.getInclusive() ? source.get(at) : last.get(line);
    result.set(at, total);
    for (int64_t step = 1; step < steps; ++step, at += stride) {
      total = combine(total, source.get(op.getInclusive() ? at + stride : at));
      result.set(at + stride, total);
    }
    last.set(line, total);
  });
  finishSums(m, op.getDest(), result);
  finishSums(m, op.getAccumulatedValue(), last);
}

} // namespace

Cell identityOf(StringRef combiner, const Format &format) {
  combiner.consume_front("arith.");
  bool isMaximum = combiner.starts_with("max"), isMinimum = combiner.starts_with("min");
  bool isProduct = combiner.starts_with("mul");
  if (format.isFloat() && (isMaximum || isMinimum))
    return format.round(APFloat::semanticsHasInf(*format.semantics)
                            ? APFloat::getInf(*format.semantics, isMaximum)
                            : APFloat::getLargest(*format.semantics, isMaximum));
  if (format.isFloat())
    return format.round(isProduct ? 1.0 : 0.0);
  if (combiner.ends_with("si"))
    return format.fromBits(isMaximum ? APInt::getSignedMinValue(format.width)
                                     : APInt::getSignedMaxValue(format.width));
  return format.fromBits(isMinimum || combiner.starts_with("and") ? APInt::getAllOnes(format.width)
                                                                  : APInt(format.width, isProduct));
}

void addReductionRules(Rules &rules) {
  using namespace vector;
  rules.add<ReductionOp>([](Machine &m, auto op) { reduceToScalar(m, op); });
  rules.add<MultiDimReductionOp>([](Machine &m, auto op) { reduceDimensions(m, op); });
  rules.add<ContractionOp>([](Machine &m, auto op) { contractLanes(m, op); });
  rules.add<OuterProductOp>([](Machine &m, auto op) { multiplyOuter(m, op); });
  rules.add<ScanOp>([](Machine &m, auto op) { scanLanes(m, op); });
}

} // namespace pleat::reference
