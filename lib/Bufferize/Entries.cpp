#include "ABI/Signature.h"
#include "Bufferize/Bufferize.h"
#include "Support/Steps.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

/// The row-major buffer that holds a value of `type`.
MemRefType bufferFor(Type type) {
  if (auto shaped = dyn_cast<RankedShaped>(type))
    return MemRefType::get(*toBuiltinShape(shaped.getShape()), shaped.getElementType());
  return MemRefType::get({}, type);
}

SmallVector<Value> origin(ImplicitLocOpBuilder &b, VectorType type) {
  return SmallVector<Value>(type.getRank(), arith::ConstantIndexOp::create(b, 0));
}

Value load(ImplicitLocOpBuilder &b, Value buffer, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return memref::LoadOp::create(b, buffer, ValueRange());
  SmallVector<bool> inBounds(vector.getRank(), true);
  return vector::TransferReadOp::create(b, vector, buffer, origin(b, vector), std::nullopt,
                                        ArrayRef(inBounds));
}

/// The program hands over a memref that it returns, so one that it surely allocated is freed.
void freeIfAllocated(ImplicitLocOpBuilder &b, Value buffer, DenseSet<Value> &freed) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  if (buffer.getDefiningOp<memref::AllocOp>() && freed.insert(buffer).second)
    memref::DeallocOp::create(b, buffer);
}

void store(ImplicitLocOpBuilder &b, Value value, Value buffer) {
  Type type = value.getType();
  if (isa<TensorType>(type)) {
    bufferization::MaterializeInDestinationOp::create(b, TypeRange(), value, buffer,
                                                      /*restrict=*/true, /*writable=*/true);
  } else if (isa<MemRefType>(type)) {
    memref::CopyOp::create(b, value, buffer);
  } else if (auto vector = dyn_cast<VectorType>(type)) {
    SmallVector<bool> inBounds(vector.getRank(), true);
    vector::TransferWriteOp::create(b, value, buffer, origin(b, vector), ArrayRef(inBounds));
  } else {
    memref::StoreOp::create(b, value, buffer, ValueRange());
  }
}

/// Asserts that the caller made a result large enough, and no larger.
void requireEqual(ImplicitLocOpBuilder &b, Value computed, Value given, unsigned result) {
  Value equal = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, computed, given);
  if (matchPattern(equal, m_One()))
    return;
  std::string message =
      "result " + std::to_string(result) + " does not have the shape that the arguments give it";
  cf::AssertOp::create(b, equal, message)->setAttr(kOperandCheckTag, b.getUnitAttr());
}

SmallVector<Value> sizesOf(ImplicitLocOpBuilder &b, Value buffer) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(),
                                         memref::getMixedSizes(b, b.getLoc(), buffer));
}

Value product(ImplicitLocOpBuilder &b, ValueRange sizes) {
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (Value size : sizes)
    count = b.createOrFold<arith::MulIOp>(count, size);
  return count;
}

/// The allocation of which `buffer` is a whole, row-major view.
memref::AllocOp wholeAllocation(Value buffer) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp>(
      buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  return alloc && alloc.getType().getLayout().isIdentity() && !alloc.getType().getMemorySpace()
             ? alloc
             : nullptr;
}

/// A view of `result` that can stand for `alloc`.
Value viewLike(memref::AllocOp alloc, Value result, unsigned number) {
  ImplicitLocOpBuilder b(alloc.getLoc(), alloc);
  MemRefType type = alloc.getType();
  if (type == result.getType() && type.hasStaticShape())
    return result;
  SmallVector<OpFoldResult> sizes = alloc.getMixedSizes();
  SmallVector<Value> values = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes);
  requireEqual(b, product(b, values), product(b, sizesOf(b, result)), number);
  auto [staticStrides, offset] = type.getStridesAndOffset();
  SmallVector<OpFoldResult> strides;
  for (auto [dim, stride] : llvm::enumerate(staticStrides))
    strides.push_back(ShapedType::isStatic(stride)
                          ? OpFoldResult(b.getIndexAttr(stride))
                          : OpFoldResult(product(b, ArrayRef(values).drop_front(dim + 1))));
  return memref::ReinterpretCastOp::create(b, type, result, b.getIndexAttr(0), sizes, strides);
}

/// Erases the deallocation of `alloc`, if it has one. Fails where an alias may be freed or may
/// reach code that relies on the buffer being an allocation.
LogicalResult disown(memref::AllocOp alloc) {
  SmallVector<Operation *> deallocs;
  BufferViewFlowAnalysis flow(alloc->getParentOp());
  for (Value alias : flow.resolve(alloc)) {
    for (Operation *user : alias.getUsers()) {
      if (isa<memref::DeallocOp>(user) && alias == alloc)
        deallocs.push_back(user);
      else if (isa<memref::DeallocOp, memref::AssumeAlignmentOp>(user))
        return failure();
    }
  }
  for (Operation *dealloc : deallocs)
    dealloc->erase();
  return success();
}

} // namespace

void passOperandsInMemory(func::FuncOp entry) {
  Block &body = entry.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(entry.getLoc(), &body);
  for (BlockArgument argument : body.getArguments()) {
    Type type = argument.getType();
    if (isa<TensorType, MemRefType>(type))
      continue;
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
    argument.setType(bufferFor(type));
    if (uses.empty())
      continue;
    Value loaded = load(b, argument, type);
    for (OpOperand *use : uses)
      use->set(loaded);
  }

  SmallVector<DictionaryAttr> attributes;
  entry.getAllArgAttrs(attributes);
  SmallVector<Value> results;
  for (Type type : entry.getResultTypes())
    results.push_back(body.addArgument(bufferFor(type), entry.getLoc()));
  for (func::ReturnOp ret : collect<func::ReturnOp>(entry)) {
    b.setInsertionPoint(ret);
    b.setLoc(ret.getLoc());
    for (auto [value, buffer] : llvm::zip_equal(ret.getOperands(), results))
      store(b, value, buffer);
    DenseSet<Value> freed;
    for (Value value : ret.getOperands())
      if (isa<MemRefType>(value.getType()))
        freeIfAllocated(b, value, freed);
    ret->setOperands({});
  }
  entry.removeResAttrsAttr();
  entry.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  attributes.resize(body.getNumArguments(), b.getDictionaryAttr({}));
  entry.setAllArgAttrs(attributes);
}

void computeIntoResults(func::FuncOp entry, unsigned results) {
  for (auto [number, result] : llvm::enumerate(entry.getArguments().take_back(results))) {
    SmallVector<memref::CopyOp> copies;
    for (Operation *user : result.getUsers())
      if (auto copy = dyn_cast<memref::CopyOp>(user); copy && copy.getTarget() == result)
        copies.push_back(copy);
    for (memref::CopyOp copy : copies) {
      ImplicitLocOpBuilder b(copy.getLoc(), copy);
      if (!cast<MemRefType>(result.getType()).hasStaticShape())
        for (auto [computed, given] :
             llvm::zip_equal(sizesOf(b, copy.getSource()), sizesOf(b, result)))
          requireEqual(b, computed, given, number);
      memref::AllocOp alloc = wholeAllocation(copy.getSource());
      if (!entry.getBody().hasOneBlock() || !alloc || failed(disown(alloc)))
        continue;
      alloc.replaceAllUsesWith(viewLike(alloc, result, number));
      alloc.erase();
      copy.erase();
    }
  }
}

} // namespace pleat
