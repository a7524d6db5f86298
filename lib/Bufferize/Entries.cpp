#include "ABI/Signature.h"
#include "Bufferize/Memrefs.h"
#include "Bufferize/Sharing.h"
#include "Bufferize/Steps.h"
#include "Support/Placement.h"
#include "Support/States.h"
#include "Support/Steps.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// The row-major buffer that holds a value of `type`.
MemRefType bufferFor(Type type) {
  if (auto shaped = dyn_cast<RankedShaped>(type))
    return MemRefType::get(*toBuiltinShape(shaped.getShape()), shaped.getElementType());
  return MemRefType::get({}, type);
}

SmallVector<Value> origin(FoldingBuilder &b, VectorType type) {
  return SmallVector<Value>(type.getRank(), b.index(0));
}

Value load(FoldingBuilder &b, Value buffer, Type type) {
  if (isa<TensorType>(type)) {
    auto state = bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true,
                                                   /*writeable=*/true);
    state->setAttr(kStateTag, b.getUnitAttr());
    return state;
  }
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return memref::LoadOp::create(b, buffer, ValueRange());
  SmallVector<bool> inBounds(vector.getRank(), true);
  return vector::TransferReadOp::create(b, vector, buffer, origin(b, vector), std::nullopt,
                                        ArrayRef(inBounds));
}

void store(FoldingBuilder &b, Value value, Value buffer, StringRef tag) {
  Type type = value.getType();
  if (isa<TensorType>(type)) {
    bufferization::MaterializeInDestinationOp::create(b, TypeRange(), value, buffer,
                                                      /*restrict=*/false, /*writable=*/true)
        ->setAttr(tag, b.getUnitAttr());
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
void requireEqual(FoldingBuilder &b, Value computed, Value given, unsigned result) {
  Value equal = b.is(computed, IntTest::eq, given);
  if (matchPattern(equal, m_One()))
    return;
  std::string message =
      "result " + std::to_string(result) + " does not have the shape that the arguments give it";
  cf::AssertOp::create(b, equal, message)->setAttr(kOperandCheckTag, b.getUnitAttr());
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
  FoldingBuilder b(alloc);
  MemRefType type = alloc.getType();
  if (type == result.getType() && type.hasStaticShape())
    return result;
  SmallVector<Value> values = b.valuesOf(alloc.getMixedSizes());
  requireEqual(b, multiplyAll(b, values), multiplyAll(b, b.sizesOf(result)), number);
  return viewRowMajor(b, result, Value(), type.getShape(), values);
}

/// The op that frees `alloc` on every path, if there is one.
Operation *findFree(memref::AllocOp alloc) {
  auto users = alloc->getUsers();
  auto free = llvm::find_if(users, [&](Operation *user) {
    return isa<memref::DeallocOp>(user) && user->getBlock() == alloc->getBlock();
  });
  return free == users.end() ? nullptr : *free;
}

/// Gives the caller the source of `copy`, or a copy of it. Its target is now a slot for a `type`.
void handOver(memref::CopyOp copy, MemRefType type, bool mayMove) {
  Value slot = copy->getOperand(1);
  FoldingBuilder b(copy);
  Value made = copy.getSource();
  memref::AllocOp alloc = wholeAllocation(made);
  if (Operation *free = mayMove && alloc ? findFree(alloc) : nullptr) {
    free->erase();
  } else {
    Values sizes;
    for (auto [size, known] : llvm::zip_equal(b.sizesOf(made), type.getShape()))
      if (ShapedType::isDynamic(known))
        sizes.push_back(size);
    made = alloc = memref::AllocOp::create(b, type, sizes);
    memref::CopyOp::create(b, copy.getSource(), made);
  }
  memref::StoreOp::create(b, castTo(b, made, type), slot, ValueRange());
  copy.erase();
  // The caller also frees it after a failure, and so learns of it at once, as an empty view.
  b.setInsertionPointAfter(alloc);
  Values none;
  for (int64_t size : type.getShape())
    none.push_back(b.index(ShapedType::isDynamic(size) ? 0 : size));
  memref::StoreOp::create(b, viewRowMajor(b, alloc, Value(), type.getShape(), none), slot,
                          ValueRange());
}

} // namespace

unsigned passOperandsInMemory(func::FuncOp entry, SymbolTable &symbols) {
  Block &body = entry.front();
  auto b = FoldingBuilder::atBlockBegin(entry.getLoc(), &body);
  for (BlockArgument argument : body.getArguments()) {
    Type type = argument.getType();
    if (isa<TensorType, MemRefType>(type) && !isState(argument))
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
  SmallVector<std::pair<unsigned, Value>> results, states;
  for (auto [number, type] : llvm::enumerate(entry.getResultTypes())) {
    if (Value state = findState(entry, number))
      states.emplace_back(number, state);
    else
      results.emplace_back(number, body.addArgument(bufferFor(type), entry.getLoc()));
  }
  for (func::ReturnOp ret : collect<func::ReturnOp>(entry)) {
    b.moveTo(ret);
    for (auto [number, buffer] : results)
      store(b, ret.getOperand(number), buffer, kResultTag);
    // These come last, as a result may be the old value of a state.
    for (auto [number, buffer] : states)
      store(b, ret.getOperand(number), buffer, kStateTag);
    freeIfMadeIn(b, ret.getOperands(), entry, symbols);
    ret->setOperands({});
  }
  entry.removeResAttrsAttr();
  entry.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  attributes.resize(body.getNumArguments(), b.getDictionaryAttr({}));
  entry.setAllArgAttrs(attributes);
  return results.size();
}

void computeIntoResults(func::FuncOp entry, unsigned results) {
  // The caller's buffers are aligned for one element only.
  bool mayMove = entry.getBody().hasOneBlock() && collect<memref::AssumeAlignmentOp>(entry).empty();
  bool isLate = entry->hasAttr(kEntryTag) && Signature::ofEntry(entry).sizing != Sizing::Early;
  for (auto [number, result] : llvm::enumerate(entry.getArguments().take_back(results))) {
    SmallVector<memref::CopyOp> copies;
    for (Operation *user : result.getUsers())
      if (auto copy = dyn_cast<memref::CopyOp>(user); copy && copy.getTarget() == result)
        copies.push_back(copy);
    auto type = cast<MemRefType>(result.getType());
    if (isLate && !type.hasStaticShape()) {
      result.setType(MemRefType::get({}, type));
      for (memref::CopyOp copy : copies)
        handOver(copy, type, mayMove);
      continue;
    }
    for (memref::CopyOp copy : copies) {
      FoldingBuilder b(copy);
      if (!type.hasStaticShape())
        for (auto [computed, given] :
             llvm::zip_equal(b.sizesOf(copy.getSource()), b.sizesOf(result)))
          requireEqual(b, computed, given, number);
      memref::AllocOp alloc = wholeAllocation(copy.getSource());
      Operation *free = mayMove && alloc ? findFree(alloc) : nullptr;
      if (!free)
        continue;
      free->erase();
      replaceOp(alloc, viewLike(alloc, result, number));
      copy.erase();
    }
  }
  entry.setType(entry.getFunctionType().clone(entry.front().getArgumentTypes(), {}));
}

} // namespace pleat::bufferize
