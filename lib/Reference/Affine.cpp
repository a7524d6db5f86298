// Affine expressions, and the ops of `affine`.

#include "Reference/Machine.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/IntegerSet.h"

using namespace mlir;

namespace pleat::reference {
namespace {

Point applyMap(Machine &m, AffineMap map, ValueRange operands) {
  return evaluate(map, m.indices(operands));
}

template <typename Access>
Point indicesOf(Machine &m, Access op) {
  return applyMap(m, op.getAffineMap(), op.getMapOperands());
}

int64_t multiplyAdd(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  if (llvm::MulOverflow(a, b, result) || llvm::AddOverflow(result, c, result))
    undefined("overflows as it computes an index");
  return result;
}

void runAffineFor(Machine &m, affine::AffineForOp op) {
  Point lower = applyMap(m, op.getLowerBoundMap(), op.getLowerBoundOperands());
  Point upper = applyMap(m, op.getUpperBoundMap(), op.getUpperBoundOperands());
  Datums carried = m.take(op.getInits());
  forEachIteration(*llvm::max_element(lower), *llvm::min_element(upper), op.getStepAsInt(),
                   [&](Datums counter) {
                     carried.insert(carried.begin(), std::move(counter.front()));
                     carried = m.run(op.getRegion(), std::move(carried));
                   });
  m.define(op.getResults(), std::move(carried));
}

void runAffineParallel(Machine &m, affine::AffineParallelOp op) {
  Point lower, upper;
  for (unsigned dim = 0; dim < op.getNumDims(); ++dim) {
    lower.push_back(
        *llvm::max_element(applyMap(m, op.getLowerBoundMap(dim), op.getLowerBoundsOperands())));
    upper.push_back(
        *llvm::min_element(applyMap(m, op.getUpperBoundMap(dim), op.getUpperBoundsOperands())));
  }
  Datums totals;
  SmallVector<Scalar> combiners;
  for (auto [kind, type] : llvm::zip_equal(op.getReductions(), op.getResultTypes())) {
    StringRef name = combinerOf(cast<IntegerAttr>(kind).getInt());
    if (name.empty() || !type.isIntOrIndexOrFloat())
      refuse("has a reduction that the interpreter does not cover");
    combiners.push_back(m.scalar(name, 2, type));
    totals.push_back(identityOf(name, m.format(type)));
  }
  forEachIteration(lower, upper, op.getSteps(), [&](Datums variables) {
    Datums parts;
    m.inStackScope([&] { parts = m.run(op.getRegion(), std::move(variables)); });
    for (auto [total, part, combine] : llvm::zip_equal(totals, parts, combiners))
      total = combine(total.cell, part.cell);
  });
  m.define(op.getResults(), std::move(totals));
}

void runAffineIf(Machine &m, affine::AffineIfOp op) {
  IntegerSet set = op.getIntegerSet();
  Point operands = m.indices(op.getOperands());
  bool holds = true;
  for (auto [constraint, isEquality] : llvm::zip_equal(set.getConstraints(), set.getEqFlags())) {
    int64_t value = evaluate(constraint, operands, Sizes(operands).drop_front(set.getNumDims()));
    holds &= isEquality ? value == 0 : value >= 0;
  }
  if (Region &region = op->getRegion(holds ? 0 : 1); !region.empty())
    m.define(op.getResults(), m.run(region, {}));
}

/// The results of such an op inherit what is not known of its operands, and what is not sure.
void computeIndices(Machine &m, Operation *op, function_ref<Point()> compute) {
  double error = 0;
  for (Value operand : op->getOperands()) {
    Cell cell = m.at(operand).cell;
    if (!cell.isKnown())
      return m.define(op->getResults(), Datums(op->getNumResults(), cell));
    error += cell.error;
  }
  Operation *fragile = m.outcome.fragile;
  for (auto [result, number] : llvm::zip_equal(op->getResults(), compute()))
    m.define(result, Cell{.bits = static_cast<uint64_t>(number), .error = error});
  m.outcome.fragile = fragile;
}

Point delinearizeIndex(Machine &m, affine::AffineDelinearizeIndexOp op) {
  Point basis = m.indices(op.getStaticBasis(), op.getDynamicBasis());
  if (llvm::any_of(basis, [](int64_t size) { return size <= 0; }))
    undefined("has a basis that is not positive: " + quote(basis));
  Point digits(op.getNumResults());
  int64_t rest = m.index(op.getLinearIndex());
  for (size_t dim = digits.size(); dim-- > 1; basis.pop_back()) {
    digits[dim] = llvm::mod(rest, basis.back());
    rest = llvm::divideFloorSigned(rest, basis.back());
  }
  digits.front() = rest;
  return digits;
}

Point linearizeIndex(Machine &m, affine::AffineLinearizeIndexOp op) {
  Point digits = m.indices(op.getMultiIndex());
  Point basis = m.indices(op.getStaticBasis(), op.getDynamicBasis());
  int64_t total = digits.empty() ? 0 : digits.front();
  for (size_t dim = 1; dim < digits.size(); ++dim) {
    int64_t size = basis[basis.size() - digits.size() + dim];
    if (op.getDisjoint() && (digits[dim] < 0 || digits[dim] >= size))
      undefined("is not disjoint: it has the indices " + quote(digits) + " in " + quote(basis));
    total = multiplyAdd(total, size, digits[dim]);
  }
  return {total};
}

} // namespace

int64_t evaluate(AffineExpr expr, Sizes dims, Sizes symbols) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return number.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  int64_t left = evaluate(binary.getLHS(), dims, symbols);
  int64_t right = evaluate(binary.getRHS(), dims, symbols);
  if (expr.getKind() == AffineExprKind::Add)
    return multiplyAdd(left, 1, right);
  if (expr.getKind() == AffineExprKind::Mul)
    return multiplyAdd(left, right, 0);
  if (right <= 0)
    undefined(right == 0 ? "divides by zero" : "divides an index by a negative number");
  if (expr.getKind() == AffineExprKind::Mod)
    return llvm::mod(left, right);
  return expr.getKind() == AffineExprKind::FloorDiv ? llvm::divideFloorSigned(left, right)
                                                    : llvm::divideCeilSigned(left, right);
}

Point evaluate(AffineMap map, Sizes operands) {
  Point results;
  for (AffineExpr expr : map.getResults())
    results.push_back(evaluate(expr, operands, operands.drop_front(map.getNumDims())));
  return results;
}

void addAffineRules(Rules &rules) {
  using namespace affine;
  rules.add<AffineApplyOp>(
      [](Machine &m, auto op) { computeIndices(m, op, [&] { return indicesOf(m, op); }); });
  rules.add<AffineMinOp>([](Machine &m, auto op) {
    computeIndices(m, op, [&] { return Point{*llvm::min_element(indicesOf(m, op))}; });
  });
  rules.add<AffineMaxOp>([](Machine &m, auto op) {
    computeIndices(m, op, [&] { return Point{*llvm::max_element(indicesOf(m, op))}; });
  });
  rules.add<AffineDelinearizeIndexOp>(
      [](Machine &m, auto op) { computeIndices(m, op, [&] { return delinearizeIndex(m, op); }); });
  rules.add<AffineLinearizeIndexOp>(
      [](Machine &m, auto op) { computeIndices(m, op, [&] { return linearizeIndex(m, op); }); });
  rules.add<AffineForOp>([](Machine &m, auto op) { runAffineFor(m, op); });
  rules.add<AffineParallelOp>([](Machine &m, auto op) { runAffineParallel(m, op); });
  rules.add<AffineIfOp>([](Machine &m, auto op) { runAffineIf(m, op); });

  rules.add<AffineLoadOp>([](Machine &m, auto op) {
    const View &memory = m.view(op.getMemRef());
    m.define(op, m.readElement(memory, memory.locate(indicesOf(m, op)), op.getType()));
  });
  rules.add<AffineStoreOp>([](Machine &m, auto op) {
    View memory = m.writable(op.getMemRef());
    m.writeElement(memory, memory.locate(indicesOf(m, op)), m.at(op.getValue()));
  });
  rules.add<AffineVectorLoadOp>([](Machine &m, auto op) {
    View vector = m.allocate(op.getType());
    accessBlock(m, m.view(op.getMemRef()), indicesOf(m, op), vector, /*writes=*/false);
    m.define(op, vector);
  });
  rules.add<AffineVectorStoreOp>([](Machine &m, auto op) {
    accessBlock(m, m.writable(op.getMemRef()), indicesOf(m, op), m.view(op.getValue()),
                /*writes=*/true);
  });
  rules.add<AffinePrefetchOp>([](Machine &, auto) {});
  rules.add<AffineDmaWaitOp>([](Machine &, auto) {});
  rules.add<AffineDmaStartOp>([](Machine &m, AffineDmaStartOp op) {
    copyByDma(m, op.getSrcMemRef(), applyMap(m, op.getSrcMap(), op.getSrcIndices()),
              op.getDstMemRef(), applyMap(m, op.getDstMap(), op.getDstIndices()),
              {op.getNumElements(), op.getStride(), op.getNumElementsPerStride()});
  });
}

} // namespace pleat::reference
