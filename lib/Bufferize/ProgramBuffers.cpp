// Follows the program's own memrefs. One that it makes of a tensor is a view for as long as the
// program only looks at it, and one that the program never frees is freed for it.

#include "Bufferize/Memrefs.h"
#include "Bufferize/Steps.h"
#include "Support/Memory.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

constexpr StringLiteral kEndOfViewTag = "pleat.end_of_view";

/// What the program does with a memref, under any name.
struct Fate {
  bool isChanged = false;
  /// The program frees or returns it, or puts it where we lose sight of it.
  bool isKept = false;
  /// External code or a raw pointer could do any of that.
  bool isExposed = false;
  bool leavesBlock = false;
  /// The last op of its block that needs it.
  Operation *last;
};

Fate follow(Operation *op, SymbolTable &symbols) {
  Fate fate{.last = op};
  Block *block = op->getBlock();
  auto function = op->getParentOfType<FunctionOpInterface>();
  SetVector<Value> names;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (isa<BaseMemRefType>(value.getType()))
        names.insert(value);
  };
  add(op->getResults());
  for (size_t next = 0; next < names.size(); ++next) {
    Value name = names[next];
    for (OpOperand &use : name.getUses()) {
      Operation *user = use.getOwner();
      bool isPassedOn = user->hasTrait<OpTrait::IsTerminator>();
      Operation *passer = isPassedOn ? user->getParentOp() : user;
      add(passer->getResults());
      if (!isa<func::FuncOp>(passer))
        for (Region &region : passer->getRegions())
          for (Block &inner : region)
            add(inner.getArguments());
      bool isInCallee = !function->isAncestor(user);
      auto call = dyn_cast<func::CallOp>(user);
      auto callee = call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
      bool isFollowed = callee && !callee.isExternal();
      if (isFollowed)
        names.insert(callee.getArgument(use.getOperandNumber()));
      fate.isKept |= isa<memref::DeallocOp>(user) || (isa<func::ReturnOp>(user) && !isInCallee) ||
                     (isa<memref::StoreOp>(user) && use.getOperandNumber() == 0);
      SmallVector<Value> changed = changedBuffers(user);
      fate.isChanged |= llvm::is_contained(changed, name);
      fate.isExposed |= !isFollowed && llvm::is_contained(changed, Value());
      if (auto tensor = dyn_cast<bufferization::ToTensorOp>(user))
        fate.isChanged |= tensor.getWritable();
      Operation *outer = block->findAncestorOpInBlock(*user);
      // A raw pointer outlives the last use of the buffer that it came from.
      if (isa<memref::ExtractAlignedPointerAsIndexOp, UnrealizedConversionCastOp>(user)) {
        fate.isExposed = true;
        outer = outer ? block->getTerminator()->getPrevNode() : nullptr;
      }
      if (isInCallee)
        continue;
      if (!outer || outer == block->getTerminator())
        fate.leavesBlock = true;
      else if (fate.last->isBeforeInBlock(outer))
        fate.last = outer;
    }
  }
  return fate;
}

/// Whether a row-major buffer is one of `type`.
bool admitsDense(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  auto dense = MemRefType::get(type.getShape(), type.getElementType()).getStridesAndOffset().first;
  return (offset == 0 || ShapedType::isDynamic(offset)) &&
         llvm::all_of(llvm::zip_equal(strides, dense), [](auto pair) {
           return ShapedType::isDynamic(std::get<0>(pair)) ||
                  std::get<0>(pair) == std::get<1>(pair);
         });
}

/// Gives the allocation, and a view of it that is of `type`.
template <typename Alloc>
std::pair<Value, Value> allocate(FoldingBuilder &b, MemRefType type, ArrayRef<OpFoldResult> sizes) {
  if (admitsDense(type)) {
    Value dense = Alloc::create(b, sizes, type.getElementType());
    return {dense, folded<memref::CastOp>(b, type, dense)};
  }
  auto [known, offset] = type.getStridesAndOffset();
  offset = ShapedType::isStatic(offset) ? offset : 0;
  SmallVector<OpFoldResult> strides(known.size());
  Value span = b.index(1);
  // Each stride that is left open steps over all that the others reach.
  SmallVector<size_t> order;
  for (bool isKnown : {true, false})
    for (size_t dim = known.size(); dim-- > 0;)
      if (ShapedType::isStatic(known[dim]) == isKnown)
        order.push_back(dim);
  for (size_t dim : order) {
    bool isKnown = ShapedType::isStatic(known[dim]);
    strides[dim] = isKnown ? OpFoldResult(b.getIndexAttr(known[dim])) : span;
    Value size = b.valueOf(sizes[dim]);
    Value reach = b.times(b.minus(size, b.index(1)), isKnown ? b.index(known[dim]) : span);
    span = b.plus(span, folded<arith::MaxSIOp>(b, reach, b.index(0)));
  }
  Value flat = Alloc::create(b, OpFoldResult(b.plus(span, b.index(offset))), type.getElementType());
  return {flat,
          memref::ReinterpretCastOp::create(b, type, flat, b.getIndexAttr(offset), sizes, strides)};
}

LogicalResult separate(bufferization::ToBufferOp op, SymbolTable &symbols) {
  Fate fate = follow(op, symbols);
  auto type = dyn_cast<MemRefType>(op.getType());
  Value tensor = op.getTensor();
  FoldingBuilder b(op);
  bool isChanged = fate.isChanged || (fate.isExposed && !op.getReadOnly());
  if (!isChanged && !fate.isKept && !fate.leavesBlock && (!type || admitsDense(type))) {
    b.setInsertionPointAfter(fate.last);
    UnrealizedConversionCastOp::create(b, TypeRange(), ValueRange{tensor, op})
        ->setAttr(kEndOfViewTag, b.getUnitAttr());
    return success();
  }
  auto isNegative = [](int64_t stride) { return ShapedType::isStatic(stride) && stride < 0; };
  if (type && llvm::any_of(type.getStridesAndOffset().first, isNegative))
    return op.emitOpError("cannot make a buffer with negative strides");
  // With no one place to free it, it lasts as long as its function.
  bool isOnStack = fate.leavesBlock && !fate.isKept;
  Value memory, view;
  if (type) {
    SmallVector<OpFoldResult> sizes = foldedSizes(b, b.getLoc(), tensor);
    std::tie(memory, view) = isOnStack ? allocate<memref::AllocaOp>(b, type, sizes)
                                       : allocate<memref::AllocOp>(b, type, sizes);
  } else {
    memory = view = allocateLike(b, tensor, /*alignment=*/0, isOnStack);
  }
  bufferization::MaterializeInDestinationOp::create(b, TypeRange(), tensor, view,
                                                    /*restrict=*/true, /*writable=*/true);
  b.setInsertionPointAfter(fate.last);
  if (!fate.isKept && !isOnStack)
    memref::DeallocOp::create(b, memory);
  replaceOp(op, view);
  return success();
}

} // namespace

bool isEndOfView(Operation *op) { return op->hasAttr(kEndOfViewTag); }

bool needsDenseSource(bufferization::ToBufferOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type || type.getLayout().isIdentity())
    return true;
  auto [strides, offset] = type.getStridesAndOffset();
  return ShapedType::isStatic(offset) || llvm::any_of(strides, ShapedType::isStatic);
}

void freeForgottenBuffers(ModuleOp module, SymbolTable &symbols) {
  auto isMemRef = llvm::IsaPred<MemRefType>;
  bool storesMemRefs = llvm::any_of(collect<memref::StoreOp>(module), [&](memref::StoreOp store) {
    return isa<BaseMemRefType>(store.getValue().getType());
  });
  SmallVector<Operation *> makers =
      llvm::filter_to_vector(outsideKernels(module), [&](Operation *op) {
        bool passesOn = !storesMemRefs && (isa<func::CallOp>(op) || op->getNumRegions() > 0) &&
                        llvm::any_of(op->getResultTypes(), isMemRef);
        if (!passesOn && !isa<memref::AllocOp, bufferization::CloneOp>(op))
          return false;
        Fate fate = follow(op, symbols);
        return !fate.isKept && !fate.isExposed && !fate.leavesBlock;
      });
  // Its tensors may still be needed after the last use of a memref.
  for (Operation *maker : makers) {
    FoldingBuilder b(maker->getLoc(), maker->getBlock()->getTerminator());
    if (isa<memref::AllocOp, bufferization::CloneOp>(maker))
      memref::DeallocOp::create(b, maker->getResult(0));
    else
      freeIfMadeIn(b, maker->getResults(), maker, symbols);
  }
}

bool isExposed(Operation *allocation, SymbolTable &symbols) {
  return follow(allocation, symbols).isExposed;
}

LogicalResult separateBuffers(ModuleOp module, SymbolTable &symbols) {
  return success(llvm::all_of(collect<bufferization::ToBufferOp>(module),
                              [&](auto op) { return succeeded(separate(op, symbols)); }));
}

} // namespace pleat::bufferize
