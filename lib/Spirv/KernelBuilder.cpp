#include "Spirv/KernelBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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

/// Between elements of one width. Only an unrealized cast may change the signedness.
static Value recast(KernelBuilder &b, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  Type type = withElement(value.getType(), element);
  if (from == element)
    return value;
  if (from.isSignlessIntOrFloat() && element.isSignlessIntOrFloat())
    return b.make<arith::BitcastOp>(type, value);
  return b.relabel(type, value);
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

} // namespace pleat::vulkan
