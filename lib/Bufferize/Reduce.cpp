// Spells the many ways to make a tensor with the few that the analysis knows.

#include "Bufferize/Places.h"
#include "Bufferize/Sharing.h"
#include "Bufferize/Steps.h"
#include "Support/Elements.h"
#include "Upstream/Fold.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// A larger constant whose elements are all the same is filled in as the program runs.
constexpr int64_t kMaxStoredSplatBytes = 4 << 10;

Value makeEmpty(FoldingBuilder &b, RankedTensorType type, ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> dynamic;
  for (auto [known, size] : llvm::zip_equal(type.getShape(), sizes))
    if (ShapedType::isDynamic(known))
      dynamic.push_back(b.valueOf(size));
  return tensor::EmptyOp::create(b, type, dynamic);
}

SmallVector<OpFoldResult> sizesOfSlice(tensor::ExtractSliceOp op) {
  llvm::SmallBitVector dropped = droppedDims(op, op.getType());
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped.test(dim))
      sizes.push_back(size);
  return sizes;
}

Value fill(FoldingBuilder &b, Value element, Value empty) {
  return linalg::FillOp::create(b, element, empty).getResult(0);
}

Value reduce(FoldingBuilder &b, tensor::SplatOp op) {
  return fill(b, op.getInput(), tensor::EmptyOp::create(b, op.getType(), op.getDynamicSizes()));
}

Value reduce(FoldingBuilder &b, bufferization::AllocTensorOp op) {
  if (op.getCopy())
    return op.getCopy();
  return tensor::EmptyOp::create(b, op.getType(), op.getDynamicSizes());
}

Value reduce(FoldingBuilder &b, tensor::FromElementsOp op) {
  Value tensor = tensor::EmptyOp::create(b, op.getType(), ValueRange());
  SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  for (auto [number, element] : llvm::enumerate(op.getElements())) {
    SmallVector<Value> position;
    for (int64_t index : delinearize(static_cast<int64_t>(number), strides))
      position.push_back(b.index(index));
    tensor = tensor::InsertOp::create(b, element, tensor, position);
  }
  return tensor;
}

Value reduce(FoldingBuilder &b, tensor::ConcatOp op) {
  auto dim = static_cast<int64_t>(op.getDim());
  SmallVector<Value> ends{b.index(0)};
  for (Value input : op.getInputs())
    ends.push_back(b.plus(ends.back(), foldedSize(b, b.getLoc(), input, dim)));
  SmallVector<OpFoldResult> sizes = foldedSizes(b, b.getLoc(), op.getInputs().front());
  sizes[dim] = ends.back();
  Value whole = makeEmpty(b, op.getType(), sizes);
  SmallVector<OpFoldResult> offsets(op.getRank(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> steps(op.getRank(), b.getIndexAttr(1));
  for (auto [input, start] : llvm::zip(op.getInputs(), ends)) {
    offsets[dim] = start;
    whole = tensor::InsertSliceOp::create(b, input, whole, offsets,
                                          foldedSizes(b, b.getLoc(), input), steps);
  }
  return whole;
}

Value reduce(FoldingBuilder &b, arith::SelectOp op) {
  if (!isTensor(op) || isTensor(op.getCondition()))
    return nullptr;
  auto give = [](Value tensor) {
    return [=](OpBuilder &inner, Location loc) { scf::YieldOp::create(inner, loc, tensor); };
  };
  return scf::IfOp::create(b, op.getCondition(), give(op.getTrueValue()), give(op.getFalseValue()))
      .getResult(0);
}

/// Each use gets what it needs of a large splat, but once for all the trips of a loop.
void fillInSplat(arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || !isTensor(op) ||
      splat.getNumElements() <= kMaxStoredSplatBytes / bytesOf(splat.getElementType()))
    return;
  FoldingBuilder b(op);
  Type type = splat.getElementType();
  auto value = splat.getSplatValue<Attribute>();
  Value element;
  if (isa<ComplexType>(type)) {
    element = complex::ConstantOp::create(b, type, cast<ArrayAttr>(value));
  } else if (type.isSignlessIntOrIndexOrFloat()) {
    element = arith::ConstantOp::create(b, cast<TypedAttr>(value));
  } else {
    return;
  }
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    Operation *user = use.getOwner();
    b.setInsertionPoint(user);
    if (isa<tensor::ExtractOp>(user)) {
      replaceOp(user, element);
    } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user)) {
      replaceOp(slice, fill(b, element, makeEmpty(b, slice.getType(), sizesOfSlice(slice))));
    } else {
      if (Operation *outer = op->getBlock()->findAncestorOpInBlock(*user))
        b.setInsertionPoint(outer);
      use.set(fill(b, element, tensor::EmptyOp::create(b, op.getType(), ValueRange())));
    }
  }
  op.erase();
}

/// Gives each use its own empty tensor: sharing one would only tie unrelated ops to one buffer.
void splitEmpty(tensor::EmptyOp op) {
  SmallVector<tensor::EmptyOp> pending{op};
  while (!pending.empty()) {
    tensor::EmptyOp empty = pending.pop_back_val();
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      Operation *user = use.getOwner();
      FoldingBuilder b(empty.getLoc(), withItsMask(user));
      if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user)) {
        Value part = makeEmpty(b, slice.getType(), sizesOfSlice(slice));
        pending.push_back(part.getDefiningOp<tensor::EmptyOp>());
        replaceOp(slice, part);
      } else {
        use.set(b.clone(*empty)->getResult(0));
      }
    }
    empty.erase();
  }
}

/// Whether `user` surely reads nothing of its first operand outside `window`.
bool readsOnly(Operation *user, const Window &window) {
  auto extract = dyn_cast<tensor::ExtractOp>(user);
  if (!extract)
    return isa<tensor::ExtractSliceOp>(user) && Window::of(user) == window;
  return llvm::all_of(llvm::enumerate(extract.getIndices()), [&](auto index) {
    size_t dim = index.index();
    int64_t size = getConstantIntValue(window.sizes[dim]).value_or(0);
    return size > 0 && (size == extract.getTensor().getType().getDimSize(dim) ||
                        isEqualConstantIntOrValue(window.offsets[dim], index.value()));
  });
}

/// Leaves each thread nothing of a shared tensor but the part that it alone replaces. Whatever else
/// it reads comes from the tensor that the loop began with.
void confineToOwnParts(scf::ForallOp loop) {
  for (auto [shared, init] : llvm::zip_equal(loop.getRegionIterArgs(), loop.getOutputs())) {
    SmallVector<Operation *> insertions;
    for (auto op : llvm::make_early_inc_range(
             loop.getTerminator().getBody()->getOps<tensor::ParallelInsertSliceOp>())) {
      if (op.getDest() != shared)
        continue;
      FoldingBuilder b(op.getLoc(), loop.getTerminator());
      insertions.push_back(tensor::InsertSliceOp::create(b, op.getSource(), shared,
                                                         op.getMixedOffsets(), op.getMixedSizes(),
                                                         op.getMixedStrides()));
      insertions.back()->setAttr(kOwnPartTag, b.getUnitAttr());
      op.erase();
    }
    shared.replaceUsesWithIf(init, [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (llvm::is_contained(insertions, user))
        return use.getOperandNumber() == 0;
      return insertions.size() != 1 || !readsOnly(user, Window::of(insertions.front()));
    });
  }
}

bool isUnderstood(Operation *op) {
  if (isa<bufferization::MaterializeInDestinationOp>(op))
    return op->getNumResults() == 0;
  return isKernel(op) || isa<linalg::LinalgOp>(op) ||
         isa<arith::ConstantOp, bufferization::ToBufferOp, bufferization::ToTensorOp, func::CallOp,
             func::ReturnOp, memref::AllocaScopeOp, memref::AllocaScopeReturnOp, scf::ConditionOp,
             scf::ExecuteRegionOp, scf::ForallOp, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
             scf::WhileOp, scf::YieldOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::DimOp,
             tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
             tensor::InsertOp, tensor::InsertSliceOp, tensor::RankOp, tensor::ReshapeOp,
             vector::GatherOp, vector::ScatterOp, vector::TransferReadOp, vector::TransferWriteOp>(
             op);
}

LogicalResult checkUnderstood(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  auto function = dyn_cast<func::FuncOp>(op);
  if (function && function.isExternal() &&
      llvm::any_of(function.getResultTypes(), llvm::IsaPred<TensorType>))
    return op->emitOpError("is external, and so cannot return a tensor; return a memref");
  if (function)
    llvm::append_range(types, function.getArgumentTypes());
  for (Type type : types) {
    auto tensor = dyn_cast<TensorType>(type);
    if (tensor && (!(function || isUnderstood(op)) ||
                   !BaseMemRefType::isValidElementType(tensor.getElementType())))
      return op->emitOpError("cannot be compiled on ") << type;
  }
  return success();
}

} // namespace

bool dropsOnlyUnitDims(tensor::CollapseShapeOp op) {
  return llvm::all_of(op.getReassociationIndices(), [&](const ReassociationIndices &group) {
    return llvm::count_if(group,
                          [&](int64_t dim) { return op.getSrcType().getDimSize(dim) != 1; }) <= 1;
  });
}

LogicalResult reduceTensorOps(ModuleOp module) {
  for (Operation *op : outsideKernels(module)) {
    FoldingBuilder b(op);
    Value replacement = TypeSwitch<Operation *, Value>(op)
                            .Case<arith::SelectOp, bufferization::AllocTensorOp, tensor::ConcatOp,
                                  tensor::FromElementsOp, tensor::SplatOp>(
                                [&](auto known) { return reduce(b, known); })
                            .Default(Value());
    if (replacement) {
      replaceOp(op, replacement);
    } else if (auto loop = dyn_cast<scf::ForallOp>(op)) {
      confineToOwnParts(loop);
    }
  }
  auto each = [&]<typename Op>(void (*change)(Op)) {
    for (Operation *op : llvm::filter_to_vector(outsideKernels(module), llvm::IsaPred<Op>))
      change(cast<Op>(op));
  };
  each(fillInSplat);
  each(splitEmpty);
  return success(llvm::all_of(outsideKernels(module),
                              [](Operation *op) { return succeeded(checkUnderstood(op)); }));
}

} // namespace pleat::bufferize
