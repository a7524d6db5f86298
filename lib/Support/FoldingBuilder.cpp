#include "Support/FoldingBuilder.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat {

FoldingBuilder FoldingBuilder::after(Value value) {
  FoldingBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  return b;
}

void FoldingBuilder::moveTo(Operation *op) {
  setInsertionPoint(op);
  setLoc(op->getLoc());
}

Value FoldingBuilder::uniform(Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, Attribute(element));
  return arith::ConstantOp::create(*this, element);
}

Value FoldingBuilder::integer(Type type, int64_t number) {
  Type element = getElementTypeOrSelf(type);
  APInt bits(64, number, /*isSigned=*/true);
  if (!element.isIndex())
    bits = bits.sextOrTrunc(element.getIntOrFloatBitWidth());
  return uniform(type, getIntegerAttr(element, bits));
}

Value FoldingBuilder::real(Type type, double number) {
  return uniform(type, getFloatAttr(getElementTypeOrSelf(type), number));
}

Value FoldingBuilder::valueOf(OpFoldResult index) {
  return getValueOrCreateConstantIndexOp(*this, getLoc(), index);
}

Values FoldingBuilder::valuesOf(ArrayRef<OpFoldResult> indices) {
  return getValueOrCreateConstantIndexOp(*this, getLoc(), indices);
}

Value FoldingBuilder::is(Value left, IntTest test, Value right) {
  return make<arith::CmpIOp>(test, left, right);
}

Value FoldingBuilder::is(Value left, IntTest test, int64_t right) {
  return is(left, test, integer(left.getType(), right));
}

Value FoldingBuilder::is(Value left, FloatTest test, Value right) {
  return make<arith::CmpFOp>(test, left, right);
}

Value FoldingBuilder::select(Value condition, Value then, Value otherwise) {
  return make<arith::SelectOp>(condition, then, otherwise);
}

Value FoldingBuilder::both(Value left, Value right) {
  if (!left || !right || left == right)
    return left ? left : right;
  return make<arith::AndIOp>(left, right);
}

Value FoldingBuilder::castInteger(Value value, Type element, bool isSigned) {
  Type from = getElementTypeOrSelf(value);
  Type type = withElement(value.getType(), element);
  if (from == element)
    return value;
  if (from.isIndex() || element.isIndex())
    return isSigned ? make<arith::IndexCastOp>(type, value)
                    : make<arith::IndexCastUIOp>(type, value);
  if (element.getIntOrFloatBitWidth() < from.getIntOrFloatBitWidth())
    return make<arith::TruncIOp>(type, value);
  return isSigned ? make<arith::ExtSIOp>(type, value) : make<arith::ExtUIOp>(type, value);
}

Value FoldingBuilder::relabel(Type type, Value value) {
  return UnrealizedConversionCastOp::create(*this, type, value).getResult(0);
}

Values FoldingBuilder::dynamicSizesOf(Value shaped) {
  return decomposeMixedValues(foldedSizes(*this, getLoc(), shaped)).second;
}

Value FoldingBuilder::sizeOf(VectorType type, size_t dim) {
  Value size = index(type.getDimSize(dim));
  if (!type.getScalableDims()[dim])
    return size;
  return arith::MulIOp::create(*this, vector::VectorScaleOp::create(*this), size);
}

Value FoldingBuilder::enterLoop(Value end) {
  Value begin = index(0);
  auto loop = scf::ForOp::create(*this, begin, end, index(1));
  setInsertionPointToStart(loop.getBody());
  return loop.getInductionVar();
}

void FoldingBuilder::enterIf(Value condition) {
  setInsertionPointToStart(scf::IfOp::create(*this, condition).thenBlock());
}

Value FoldingBuilder::accumulate(Value end, Value start, function_ref<Value(Value, Value)> step) {
  Value begin = index(0);
  auto loop = scf::ForOp::create(*this, begin, end, index(1), start);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this, step(loop.getInductionVar(), loop.getRegionIterArg(0)));
  return loop.getResult(0);
}

Values FoldingBuilder::branch(Value condition, TypeRange types, function_ref<Values()> then,
                              function_ref<Values()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : otherwise();
  auto choice =
      scf::IfOp::create(*this, types, condition, /*addThenBlock=*/true, /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(*this, then());
  setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(*this, otherwise());
  return choice.getResults();
}

Values FoldingBuilder::cloneBlock(Block &block, ValueRange arguments) {
  IRMapping copies;
  copies.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    clone(op, copies);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return copies.lookupOrDefault(value); });
}

} // namespace pleat
