// Rewrites of arithmetic, casts and single elements.

#include "Upstream/Fold.h"
#include "Upstream/Rules.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace pleat::upstream {
namespace {

unsigned integerWidthOf(Value value) {
  Type element = getElementTypeOrSelf(value);
  return element.isIndex() ? IndexType::kInternalStorageBitWidth : element.getIntOrFloatBitWidth();
}

Value createInteger(OpBuilder &b, Location loc, Type type, const APInt &number) {
  auto vector = dyn_cast<VectorType>(type);
  return arith::ConstantOp::create(b, loc,
                                   vector ? TypedAttr(DenseElementsAttr::get(vector, number))
                                          : b.getIntegerAttr(type, number));
}

/// The operand of the op that makes the operand of `op`, if both ops are of one kind and that
/// operand has the type of the result.
Value findRoundTrip(Operation *op) {
  Operation *inner = op->getOperand(0).getDefiningOp();
  bool returns = inner && inner->getName() == op->getName() &&
                 inner->getOperand(0).getType() == op->getResult(0).getType();
  return returns ? inner->getOperand(0) : Value();
}

template <typename Op>
LogicalResult expandRoundedDivision(Op op, PatternRewriter &rewriter) {
  using enum arith::CmpIPredicate;
  constexpr bool isUnsigned = std::is_same_v<Op, arith::CeilDivUIOp>;
  constexpr bool roundsDown = std::is_same_v<Op, arith::FloorDivSIOp>;
  using Divide = std::conditional_t<isUnsigned, arith::DivUIOp, arith::DivSIOp>;
  using Adjust = std::conditional_t<roundsDown, arith::SubIOp, arith::AddIOp>;
  Type type = op.getType();
  if (isa<TensorType>(type))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value quotient = folded<Divide>(b, op.getLhs(), op.getRhs());
  Value adjusts =
      folded<arith::CmpIOp>(b, ne, folded<arith::MulIOp>(b, quotient, op.getRhs()), op.getLhs());
  if (!isUnsigned) {
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
    Value signs = folded<arith::XOrIOp>(b, op.getLhs(), op.getRhs());
    adjusts = folded<arith::AndIOp>(b, adjusts,
                                    folded<arith::CmpIOp>(b, roundsDown ? slt : sge, signs, zero));
  }
  Value one = createInteger(b, op.getLoc(), type, APInt(integerWidthOf(op), 1));
  rewriter.replaceOp(
      op, folded<arith::SelectOp>(b, adjusts, folded<Adjust>(b, quotient, one), quotient));
  return success();
}

} // namespace

Value joinConstants(Operation *op, OpBuilder &b) {
  Operation *inner = op->getOperand(0).getDefiningOp();
  Type type = op->getResult(0).getType();
  APInt first, second;
  if (!type.isIntOrIndex() || !inner || inner->getName() != op->getName() ||
      !matchPattern(inner->getOperand(1), m_ConstantInt(&first)) ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&second)))
    return nullptr;
  // Without overflow flags, which the joined constant might break.
  bool adds = isa<arith::AddIOp>(op);
  Value both = arith::ConstantOp::create(
      b, op->getLoc(), b.getIntegerAttr(type, adds ? first + second : first * second));
  return adds ? folded<arith::AddIOp>(b, op->getLoc(), inner->getOperand(0), both)
              : folded<arith::MulIOp>(b, op->getLoc(), inner->getOperand(0), both);
}

Value computeFloat(Operation *op, OpBuilder &b) {
  constexpr APFloat::roundingMode kNearest = APFloat::rmNearestTiesToEven;
  auto type = dyn_cast<FloatType>(op->getResult(0).getType());
  SmallVector<Attribute, 2> operands;
  for (Value operand : op->getOperands())
    if (!matchPattern(operand, m_Constant(&operands.emplace_back())) ||
        !isa<FloatAttr, IntegerAttr>(operands.back()))
      return nullptr;
  if (!isa_and_present<Float32Type, Float64Type>(type) || op->hasAttr("roundingmode"))
    return nullptr;
  APFloat result(type.getFloatSemantics());
  if (auto whole = dyn_cast<IntegerAttr>(operands.front())) {
    result.convertFromAPInt(whole.getValue(), isa<arith::SIToFPOp>(op), kNearest);
  } else {
    bool isInexact = false;
    result = cast<FloatAttr>(operands.front()).getValue();
    result.convert(type.getFloatSemantics(), kNearest, &isInexact);
    APFloat other = cast<FloatAttr>(operands.back()).getValue();
    result = TypeSwitch<Operation *, APFloat>(op)
                 .Case([&](arith::AddFOp) { return result + other; })
                 .Case([&](arith::SubFOp) { return result - other; })
                 .Case([&](arith::MulFOp) { return result * other; })
                 .Case([&](arith::DivFOp) { return result / other; })
                 .Case([&](arith::NegFOp) { return -result; })
                 .Case([&](math::SqrtOp) {
                   return type.isF32() ? APFloat(std::sqrt(result.convertToFloat()))
                                       : APFloat(std::sqrt(result.convertToDouble()));
                 })
                 .Default(result);
  }
  // Which NaN it is depends on the machine.
  return result.isNaN() ? Value() : arith::ConstantFloatOp::create(b, op->getLoc(), type, result);
}

Value foldIndexCast(Operation *op, OpBuilder &b) {
  Value from = op->getOperand(0);
  Value to = op->getResult(0);
  if (!isa<IntegerType, IndexType, VectorType>(to.getType()))
    return nullptr;
  unsigned width = integerWidthOf(to);
  auto resize = [&](const APInt &number) {
    return isa<arith::IndexCastOp>(op) ? number.sextOrTrunc(width) : number.zextOrTrunc(width);
  };
  if (APInt number; matchPattern(from, m_ConstantInt(&number)))
    return createInteger(b, op->getLoc(), to.getType(), resize(number));
  if (DenseIntElementsAttr numbers; matchPattern(from, m_Constant(&numbers)))
    return arith::ConstantOp::create(b, op->getLoc(),
                                     numbers.mapValues(getElementTypeOrSelf(to), resize));
  return integerWidthOf(from) >= width ? findRoundTrip(op) : Value();
}

Value undoCast(Operation *op, OpBuilder &) {
  Value from = op->getOperand(0);
  return from.getType() == op->getResult(0).getType() ? from : findRoundTrip(op);
}

Value takePart(Operation *op, OpBuilder &b) {
  unsigned part = isa<complex::ImOp>(op);
  if (auto pair = op->getOperand(0).getDefiningOp<complex::CreateOp>())
    return pair->getOperand(part);
  if (auto constant = op->getOperand(0).getDefiningOp<complex::ConstantOp>())
    return arith::ConstantOp::create(b, op->getLoc(), cast<TypedAttr>(constant.getValue()[part]));
  return nullptr;
}

Value takeElement(tensor::ExtractOp op, OpBuilder &b) {
  RankedTensorType type = op.getTensor().getType();
  std::optional<SmallVector<int64_t>> position =
      getConstantIntValues(getAsOpFoldResult(op.getIndices()));
  if (!position || !type.hasStaticShape())
    return nullptr;
  int64_t number = 0;
  for (auto [index, size] : llvm::zip_equal(*position, type.getShape())) {
    if (index < 0 || index >= size)
      return nullptr;
    number = number * size + index;
  }
  if (auto list = op.getTensor().getDefiningOp<tensor::FromElementsOp>())
    return list.getElements()[number];
  DenseElementsAttr elements;
  if (!op.getType().isSignlessIntOrIndexOrFloat() ||
      !matchPattern(op.getTensor(), m_Constant(&elements)))
    return nullptr;
  return arith::ConstantOp::create(b, op.getLoc(),
                                   cast<TypedAttr>(elements.getValues<Attribute>()[number]));
}

void addRoundedDivisions(RewritePatternSet &patterns) {
  patterns.add(expandRoundedDivision<arith::CeilDivSIOp>)
      .add(expandRoundedDivision<arith::CeilDivUIOp>)
      .add(expandRoundedDivision<arith::FloorDivSIOp>);
}

} // namespace pleat::upstream
