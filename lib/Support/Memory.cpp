#include "Support/Memory.h"

#include "Support/Placement.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {

std::optional<llvm::SmallBitVector> getCoveringLoops(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  llvm::SmallBitVector loops(map.getNumDims());
  for (auto [expr, size] : llvm::zip_equal(map.getResults(), op.getShape(&init))) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    if (dim && !loops.test(dim.getPosition()))
      loops.set(dim.getPosition());
    else if (expr != 0 || size != 1)
      return std::nullopt;
  }
  return loops;
}

Value underlyingBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>()) {
    if (memref != view.getViewDest())
      break;
    memref = view.getViewSource();
  }
  return memref;
}

bool areDistinct(Value left, Value right) {
  auto isFresh = [](Value root) {
    return isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(root.getDefiningOp());
  };
  auto isRoot = [&](Value root) {
    auto argument = dyn_cast<BlockArgument>(root);
    return isFresh(root) || root.getDefiningOp<memref::GetGlobalOp>() ||
           (argument && argument.getOwner()->isEntryBlock() &&
            isa<func::FuncOp>(argument.getOwner()->getParentOp()));
  };
  left = underlyingBuffer(left), right = underlyingBuffer(right);
  return left != right && isRoot(left) && isRoot(right) && (isFresh(left) || isFresh(right));
}

SmallVector<Value> changedBuffers(Operation *op) {
  auto described = dyn_cast<MemoryEffectOpInterface>(op);
  if (isa<cf::AssertOp, tensor::ParallelInsertSliceOp, vector::PrintOp>(op) ||
      (!described && op->hasTrait<OpTrait::HasRecursiveMemoryEffects>()))
    return {};
  if (!described)
    return {Value()};
  SmallVector<MemoryEffects::EffectInstance> effects;
  described.getEffects(effects);
  SmallVector<Value> changed;
  for (const MemoryEffects::EffectInstance &effect : effects) {
    Value value = effect.getValue();
    if (isa<MemoryEffects::Write, MemoryEffects::Free>(effect.getEffect()) &&
        !(value && isa<TensorType>(value.getType())))
      changed.push_back(value && isa<BaseMemRefType>(value.getType()) ? value : Value());
  }
  return changed;
}

bool readsElements(OpOperand &use) {
  Operation *owner = use.getOwner();
  if (auto op = dyn_cast<linalg::LinalgOp>(owner)) {
    if (op.payloadUsesValueFromOperand(&use) || !op.isDpsInit(&use))
      return op.payloadUsesValueFromOperand(&use);
    // An element that no point writes, as where a reduction is empty, keeps its value.
    std::optional<llvm::SmallBitVector> loops = getCoveringLoops(op, use);
    return !loops || !loops->all();
  }
  if (isa<linalg::PackOp, linalg::UnPackOp>(owner))
    return use.getOperandNumber() != 1;
  if (owner->getName().getStringRef() == "kernel.group")
    return llvm::any_of(owner->getRegion(0).getArgument(use.getOperandNumber()).getUses(),
                        readsElements);
  return !isa<tensor::DimOp, tensor::RankOp>(owner);
}

Value makeSubview(ImplicitLocOpBuilder &b, Value memref, OffsetSizeAndStrideOpInterface slice,
                  ArrayRef<int64_t> shape) {
  Value part = memref::SubViewOp::create(b, memref, slice.getMixedOffsets(), slice.getMixedSizes(),
                                         slice.getMixedStrides());
  return dropUnitDims(b, part, shape);
}

// A subview could do this too, but upstream guesses from its strides which dimensions it drops.
Value dropUnitDims(ImplicitLocOpBuilder &b, Value memref, ArrayRef<int64_t> shape) {
  auto type = cast<MemRefType>(memref.getType());
  if (type.getShape() == shape)
    return memref;
  auto layout = memref::ExtractStridedMetadataOp::create(b, memref);
  auto [allStrides, offset] = type.getStridesAndOffset();
  Placement kept{layout.getOffset()};
  SmallVector<int64_t> knownStrides;
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    if (kept.sizes.size() == shape.size() || (size == 1 && shape[kept.sizes.size()] != 1))
      continue;
    kept.sizes.push_back(layout.getSizes()[dim]);
    kept.strides.push_back(layout.getStrides()[dim]);
    knownStrides.push_back(allStrides[dim]);
  }
  auto viewed = MemRefType::get(shape, type.getElementType(),
                                StridedLayoutAttr::get(b.getContext(), offset, knownStrides));
  return kept.view(b, layout.getBaseBuffer(), viewed);
}

} // namespace pleat
