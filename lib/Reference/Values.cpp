// Constants, and the ops that work on each element by itself.

#include "Reference/Machine.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace pleat::reference {
namespace {

/// What `arcp` and `afn` are taken to allow.
constexpr double kApproximateUlps = 4;

/// The cells of one number of an elementwise op.
unsigned cellsOfNumber(Type type) { return isa<ComplexType>(getElementTypeOrSelf(type)) ? 2 : 1; }

llvm::RoundingMode toRoundingMode(arith::RoundingMode mode) {
  switch (mode) {
  case arith::RoundingMode::downward:
    return llvm::RoundingMode::TowardNegative;
  case arith::RoundingMode::upward:
    return llvm::RoundingMode::TowardPositive;
  case arith::RoundingMode::toward_zero:
    return llvm::RoundingMode::TowardZero;
  case arith::RoundingMode::to_nearest_away:
    return llvm::RoundingMode::NearestTiesToAway;
  case arith::RoundingMode::to_nearest_even:
    return llvm::RoundingMode::NearestTiesToEven;
  }
  llvm_unreachable("unknown rounding mode");
}

void readAttributes(Operation *op, Scalar &scalar) {
  if (auto predicate = op->getAttrOfType<IntegerAttr>("predicate"))
    scalar.predicate = predicate.getInt();
  if (auto comparison = dyn_cast<index::CmpOp>(op))
    scalar.predicate = static_cast<uint64_t>(
        *arith::symbolizeCmpIPredicate(index::stringifyIndexCmpPredicate(comparison.getPred())));
  if (auto mode = op->getAttrOfType<arith::RoundingModeAttr>("roundingmode"))
    scalar.rounding = toRoundingMode(mode.getValue());
  scalar.isExact = static_cast<bool>(op->getAttr("isExact"));
  if (auto flags = op->getAttrOfType<arith::IntegerOverflowFlagsAttr>("overflowFlags")) {
    scalar.noSignedWrap = bitEnumContainsAny(flags.getValue(), arith::IntegerOverflowFlags::nsw);
    scalar.noUnsignedWrap = bitEnumContainsAny(flags.getValue(), arith::IntegerOverflowFlags::nuw);
  }
  if (auto flags = op->getAttrOfType<arith::FastMathFlagsAttr>("fastmath")) {
    using enum arith::FastMathFlags;
    scalar.noNaNs = bitEnumContainsAny(flags.getValue(), nnan);
    scalar.noInfinities = bitEnumContainsAny(flags.getValue(), ninf);
    scalar.noSignedZeros = bitEnumContainsAny(flags.getValue(), nsz);
    scalar.isLoose |= bitEnumContainsAny(flags.getValue(), reassoc | contract);
    if (bitEnumContainsAny(flags.getValue(), arcp | afn))
      scalar.divisionUlps = kApproximateUlps;
  }
}

bool isRuledOut(const Scalar &op, const Format &format, const Cell &cell) {
  if (!format.isFloat() || !cell.isKnown() || cell.error == kUnbounded)
    return false;
  long double value = format.toReal(cell);
  return (op.noNaNs && std::isnan(value)) || (op.noInfinities && std::isinf(value));
}

Datum constantOf(Machine &m, Operation *op, Attribute value) {
  Type type = op->getResult(0).getType();
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return m.format(type).fromBits(integer.getValue());
  if (auto real = dyn_cast<FloatAttr>(value))
    return m.format(type).fromBits(real.getValue().bitcastToAPInt());
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements)
    refuse("has a kind of constant that the interpreter cannot read");
  // The vector length can change.
  if (auto vector = dyn_cast<VectorType>(type); vector && vector.isScalable())
    return m.constant(elements);
  if (!m.statics.contains(op))
    m.statics[op] = m.constant(elements);
  return m.statics[op];
}

Datum poisonOf(Machine &m, Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  if (!isa<VectorType, ComplexType>(type) && !(tensor && tensor.hasStaticShape()))
    return m.poison();
  View all = m.allocate(type);
  for (int64_t at = 0; at < all.storage->size; ++at)
    all.storage->set(at, m.poison());
  return all;
}

/// The stages change the signs of integers so, and reach the bytes or the lanes of an element.
void retypeValue(Machine &m, UnrealizedConversionCastOp op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    refuse("has no semantics in the interpreter");
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  const Format &before = m.format(from), &after = m.format(to);
  auto buffer = dyn_cast<MemRefType>(to);
  auto lanes = buffer ? dyn_cast<VectorType>(getElementTypeOrSelf(from)) : nullptr;
  bool hasPadding = lanes && lanes.getRank() > 0 && !llvm::isPowerOf2_64(lanes.getShape().back());
  bool isWidened = buffer && after.width == 8 * before.bytes();
  if (from.getTypeID() != to.getTypeID() || hasPadding ||
      (before.width != after.width && !isWidened) || (after.width > 64 && &before != &after))
    refuse("has no semantics from " + quote(from) + " to " + quote(to));
  Datum same = m.take(op->getOperand(0));
  same.view.format = &after;
  if (before.width != after.width)
    same.view.keptBits = before.width;
  if (buffer)
    same.view.width = m.widthOf(buffer.getElementType());
  m.define(op->getResult(0), std::move(same));
}

} // namespace

Cell Scalar::apply(const Cell *x) const {
  if (rule->seesAll)
    return rule->compute(*this, x);
  double error = 0;
  for (unsigned cell = 0; cell < cells; ++cell) {
    if (!x[cell].isKnown())
      return x[cell];
    error += x[cell].error;
  }
  Cell result = rule->compute(*this, x);
  if (error != 0 && !in->isFloat())
    return {.bits = result.isKnown() ? result.bits : 0, .error = kUnbounded};
  if ((noNaNs || noInfinities) &&
      (isRuledOut(*this, *in, x[0]) || isRuledOut(*this, *out, result) ||
       isRuledOut(*this, *last, x[cells - 1])))
    return poison();
  if (noSignedZeros && out->isFloat() && result.isKnown() && out->toDouble(result) == 0)
    result.error = std::max(result.error, kOpenBits);
  return result;
}

Scalar Machine::scalar(StringRef name, unsigned cells, Type in, Type out) {
  return {.rule = &Rules::all().scalars.find(name)->second,
          .in = &format(in),
          .last = &format(in),
          .out = &format(out ? out : in),
          .cells = cells,
          .maker = numberOf(step->op),
          .isLoose = !options.strictFP,
          .mathUlps = options.mathUlps,
          .divisionUlps = options.divisionUlps};
}

void Machine::prepareElementwise(Step &prepared) {
  Operation *op = prepared.op;
  auto isPlain = [](Type type) { return type.isIntOrIndexOrFloat(); };
  Type first = op->getOperand(0).getType(), result = op->getResult(0).getType();
  if (isa<arith::SelectOp>(op) && isPlain(first) && !isPlain(result)) {
    prepared.rule = [](Machine &m, Operation *select) {
      const Cell &condition = m.at(select->getOperand(0)).cell;
      Value chosen = select->getResult(0);
      if (condition.isKnown() &&
          (condition.error == 0 || !isa<VectorType, TensorType, ComplexType>(chosen.getType())))
        m.define(chosen, m.take(select->getOperand(m.truth(condition) ? 1 : 2)));
      else if (m.step->scalars.empty())
        m.define(chosen, condition);
      else
        runElementwise(m, select);
    };
    if (!isa<VectorType, TensorType, ComplexType>(result))
      return;
  }
  const Step *owner = std::exchange(step, &prepared);
  unsigned cells = 0;
  for (Type type : op->getOperandTypes())
    cells += cellsOfNumber(type);
  for (Type type : op->getResultTypes()) {
    for (unsigned part = cellsOfNumber(type); part > 0; --part) {
      Scalar one = scalar(op->getName().getStringRef(), cells, first, type);
      one.last = &format(op->getOperands().back().getType());
      one.part = prepared.scalars.size();
      readAttributes(op, one);
      prepared.scalars.push_back(one);
    }
  }
  step = owner;
  if (op->getNumResults() == 1 && isPlain(result) && llvm::all_of(op->getOperandTypes(), isPlain))
    prepared.rule = nullptr;
}

void runElementwise(Machine &m, Operation *op) {
  SmallVector<View, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(m.lanes(operand));
  const View &shape = operands.back();
  bool hasOneCondition = isa<arith::SelectOp>(op) && operands.front().sizes.empty();
  for (const View &operand : ArrayRef(operands).drop_front(hasOneCondition))
    requireSameSizes(operand.sizes, shape.sizes);

  const Scalar *scalars = m.step->scalars.data();
  for (Value result : op->getResults()) {
    View out = m.allocate(getElementTypeOrSelf(result), shape.sizes);
    unsigned parts = cellsOfNumber(result.getType());
    std::array<Cell, 6> x;
    for (int64_t number = 0; number < out.storage->size / parts; ++number) {
      Cell *next = x.data();
      for (auto [operand, type] : llvm::zip(operands, op->getOperandTypes())) {
        unsigned cells = operand.width == 1 ? 1 : cellsOfNumber(type);
        for (unsigned cell = 0; cell < cells; ++cell)
          *next++ = operand.storage->get((number * cells + cell) % operand.storage->size);
      }
      for (unsigned part = 0; part < parts; ++part)
        out.storage->set(number * parts + part, scalars[part].apply(x.data()));
    }
    scalars += parts;
    m.define(result, std::move(out));
  }
}

void reinterpretBits(const View &source, const View &target) {
  const Format &from = *source.format, &to = *target.format;
  for (int64_t cell = 0; cell < target.storage->size; ++cell) {
    APInt bits(to.width, 0);
    Cell result;
    for (unsigned done = 0; done < to.width && result.isKnown();) {
      int64_t bit = cell * to.width + done;
      unsigned start = bit % from.width, count = std::min(from.width - start, to.width - done);
      Cell piece = source.storage->get(bit / from.width);
      if (piece.isKnown())
        bits.insertBits(from.toBits(piece).extractBits(count, start), done);
      if (!piece.isKnown() || &from == &to)
        result = piece;
      else if (piece.error != 0)
        result.error = kUnbounded;
      done += count;
    }
    if (result.isKnown())
      result.bits = to.fromBits(bits).bits;
    target.storage->set(cell, result);
  }
}

void addValueRules(Rules &rules) {
  rules.add<arith::ConstantOp, index::ConstantOp, index::BoolConstantOp>(
      [](Machine &m, auto op) { m.define(op, constantOf(m, op, op.getValueAttr())); });
  rules.add<complex::ConstantOp>([](Machine &m, auto op) {
    View number = m.allocate(op.getType());
    for (auto [part, value] : llvm::enumerate(op.getValue()))
      number.set(0, constantOf(m, op, value).cell, static_cast<int64_t>(part));
    m.define(op, number);
  });
  rules.add<index::SizeOfOp>([](Machine &m, auto op) { m.define(op, Cell::of(64)); });
  rules.add<ub::PoisonOp>([](Machine &m, auto op) { m.define(op, poisonOf(m, op.getType())); });
  rules.add<complex::BitcastOp>([](Machine &m, auto op) {
    View result = m.allocate(op.getType());
    reinterpretBits(m.lanes(op.getOperand()), result);
    m.define(op, result);
  });
  rules.add<UnrealizedConversionCastOp>([](Machine &m, auto op) { retypeValue(m, op); });
}

} // namespace pleat::reference
