#include "Spirv/KernelBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::vulkan {

unsigned widthOf(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 32 : element.getIntOrFloatBitWidth();
}

int64_t countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

Type withLanes(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

void replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

static Value splat(KernelBuilder &b, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, Attribute(element));
  return arith::ConstantOp::create(b, element);
}

Value KernelBuilder::integer(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value, /*isSigned=*/true);
  return splat(*this, type,
               getIntegerAttr(element, element.isIndex() ? bits : bits.sextOrTrunc(widthOf(type))));
}

Value KernelBuilder::real(Type type, double value) {
  return splat(*this, type, getFloatAttr(getElementTypeOrSelf(type), value));
}

Value KernelBuilder::is(Value left, IntTest test, int64_t right) {
  return make<arith::CmpIOp>(test, left, integer(left.getType(), right));
}

Value KernelBuilder::is(Value left, FloatTest test, Value right) {
  return make<arith::CmpFOp>(test, left, right);
}

Value KernelBuilder::select(Value condition, Value then, Value otherwise) {
  return make<arith::SelectOp>(condition, then, otherwise);
}

Value KernelBuilder::resize(Value value, Type element, bool isSigned) {
  Type type = withElement(value.getType(), element);
  if (type == value.getType())
    return value;
  if (element.isIndex() || getElementTypeOrSelf(value).isIndex())
    return isSigned ? make<arith::IndexCastOp>(type, value)
                    : make<arith::IndexCastUIOp>(type, value);
  if (widthOf(type) < widthOf(value.getType()))
    return make<arith::TruncIOp>(type, value);
  return isSigned ? make<arith::ExtSIOp>(type, value) : make<arith::ExtUIOp>(type, value);
}

/// Between elements of one width. Only an unrealized cast may change the signedness.
static Value recast(KernelBuilder &b, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  Type type = withElement(value.getType(), element);
  if (from == element)
    return value;
  if (from.isSignlessIntOrFloat() && element.isSignlessIntOrFloat())
    return b.make<arith::BitcastOp>(type, value);
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

Value KernelBuilder::bitsOf(Value value) {
  return recast(*this, value, getIntegerType(widthOf(value.getType())));
}

Value KernelBuilder::fromBits(Value bits, Type element) {
  return recast(*this, resize(bits, getIntegerType(widthOf(element))), element);
}

Value KernelBuilder::repack(Value value, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (widthOf(value.getType()) == widthOf(type))
    return recast(*this, value, element);
  if (!isa<VectorType>(value.getType()))
    value = join(value, VectorType::get(1, value.getType()));
  Value result =
      vector::BitCastOp::create(*this, VectorType::get(countLanes(type), element), value);
  return isa<VectorType>(type) ? result : lanesOf(result).front();
}

Values KernelBuilder::lanesOf(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return {value};
  return llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t lane) {
    return make<vector::ExtractOp>(value, ArrayRef<int64_t>(&lane, type.getRank()));
  });
}

Value KernelBuilder::join(ValueRange lanes, Type type) {
  return isa<VectorType>(type) ? vector::FromElementsOp::create(*this, type, lanes) : lanes.front();
}

Value KernelBuilder::slice(Value value, int64_t first, int64_t count) {
  if (count == 1)
    return lanesOf(value)[first];
  if (count == countLanes(value.getType()))
    return value;
  return vector::ShuffleOp::create(*this, value, value,
                                   llvm::to_vector(llvm::seq(first, first + count)));
}

Values KernelBuilder::branch(Value condition, TypeRange types, function_ref<Values()> then,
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

Values KernelBuilder::repeatWhile(ValueRange state, function_ref<Value(ValueRange)> holds,
                                  function_ref<Values(ValueRange)> step) {
  auto loop = scf::WhileOp::create(*this, state.getTypes(), state, nullptr, nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(*this, holds(loop.getBeforeArguments()), loop.getBeforeArguments());
  setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(*this, step(loop.getAfterArguments()));
  return loop.getResults();
}

Values KernelBuilder::cloneBlock(Block &block, ValueRange arguments) {
  IRMapping copies;
  copies.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    clone(op, copies);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return copies.lookupOrDefault(value); });
}

} // namespace pleat::vulkan
