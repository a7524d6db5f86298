#include "Fusion/TensorOps.h"

#include "Formula/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace pleat::schedule {
namespace {

bool isElement(Type type) { return type.isIntOrIndexOrFloat() || isa<ComplexType>(type); }

bool isPlain(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding() && isElement(tensor.getElementType());
  if (auto memref = dyn_cast<MemRefType>(type))
    return memref.isStrided() && isElement(memref.getElementType());
  return isElement(type);
}

bool hasPlainTypes(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), isPlain) &&
         llvm::all_of(op->getResultTypes(), isPlain);
}

bool hasConstantDivisors(AffineMap map) {
  IndexSpace space;
  Indices zeros(map.getNumDims());
  return llvm::all_of(map.getResults(), [&](AffineExpr expr) {
    return space.fromAffine(expr, zeros).has_value() && expr.isPureAffine();
  });
}

bool hasStaticTiles(ArrayRef<int64_t> tiles) {
  return llvm::all_of(tiles, [](int64_t tile) { return tile > 0; });
}

} // namespace

bool isScalarFormulaOp(Operation &op) {
  if (isa<linalg::IndexOp, linalg::YieldOp, kernel::CheckedOp>(op))
    return true;
  if (isa<tensor::ExtractOp>(op))
    return hasPlainTypes(&op) && op.getOperand(0).getParentBlock() != op.getBlock();
  // Only the divisions of arith are known to be guarded against lanes that hold no element.
  bool safe = isPure(&op) || isa_and_nonnull<arith::ArithDialect>(op.getDialect());
  return safe && op.getNumRegions() == 0 && llvm::all_of(op.getOperandTypes(), isElement) &&
         llvm::all_of(op.getResultTypes(), isElement);
}

bool mayOverlapItself(MemRefType type) {
  if (type.getLayout().isIdentity())
    return false;
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  std::multimap<int64_t, int64_t> sizes;
  for (auto [size, stride] : llvm::zip_equal(type.getShape(), strides))
    if (size != 1 && ShapedType::isStatic(stride))
      sizes.emplace(std::abs(stride), ShapedType::isStatic(size) ? size : 2);
  int64_t reach = 0;
  for (auto [stride, size] : sizes) {
    if (stride <= reach)
      return true;
    reach += (size - 1) * stride;
  }
  return false;
}

bool isSchedulable(linalg::LinalgOp op) {
  if (op.getNumDpsInits() == 0 || !hasPlainTypes(op) || !op.getShapesToLoopsMap() ||
      !(op.hasPureTensorSemantics() || op.hasPureBufferSemantics()))
    return false;
  if (llvm::any_of(op.getIndexingMapsArray(),
                   [](AffineMap map) { return map.getNumSymbols() || !hasConstantDivisors(map); }))
    return false;
  std::optional<llvm::SmallBitVector> loops = getCoveringLoops(op, *op.getDpsInitOperand(0));
  if (!loops || llvm::any_of(op.getDpsInitsMutable(),
                             [&](OpOperand &init) { return getCoveringLoops(op, init) != loops; }))
    return false;
  return llvm::hasNItemsOrLess(*op.getBlock(), kMaxFormulaOps) &&
         llvm::all_of(*op.getBlock(), isScalarFormulaOp);
}

ArrayRef<int64_t> getDividingDims(tensor::CollapseShapeOp op, ArrayRef<int64_t> group) {
  while (group.size() > 1 && op.getSrcType().getDimSize(group.front()) == 1)
    group = group.drop_front();
  return group.drop_front();
}

bool isView(Operation *op) {
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      for (int64_t dim : getDividingDims(collapse, group))
        if (collapse.getSrcType().isDynamicDim(dim) || collapse.getSrcType().getDimSize(dim) == 0)
          return false;
    return hasPlainTypes(op);
  }
  return isa<tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::CastOp>(op) &&
         hasPlainTypes(op);
}

bool isFreeSource(Operation *op) {
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    return fill.hasPureTensorSemantics() && isSchedulable(fill);
  SplatElementsAttr splat;
  bool isSplat = matchPattern(op, m_Constant(&splat)) && isa<TensorType>(splat.getType()) &&
                 splat.getElementType().isSignlessIntOrIndexOrFloat();
  return (isSplat || isa<tensor::EmptyOp, tensor::SplatOp>(op)) && hasPlainTypes(op);
}

bool isComputation(Operation *op) {
  return hasPlainTypes(op) && TypeSwitch<Operation *, bool>(op)
                                  .Case([](linalg::LinalgOp op) {
                                    return op.hasPureTensorSemantics() && isSchedulable(op);
                                  })
                                  .Case<linalg::PackOp, linalg::UnPackOp>([](auto op) {
                                    return hasStaticTiles(op.getStaticInnerTiles());
                                  })
                                  .Case([](tensor::PadOp op) {
                                    return op.getConstantPaddingValue() &&
                                           llvm::all_of(*op.getBody(), [](Operation &op) {
                                             return isa<arith::ConstantOp, tensor::YieldOp>(op);
                                           });
                                  })
                                  .Case([](tensor::ConcatOp) { return true; })
                                  .Default(false);
}

SmallVector<unsigned> getReducedLoops(linalg::LinalgOp op) {
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  return llvm::filter_to_vector(llvm::seq(op.getNumLoops()),
                                [&](unsigned loop) { return !map.isFunctionOfDim(loop); });
}

Index Shapes::toIndex(OpFoldResult value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  return scalar(cast<Value>(value));
}

Index Shapes::sizeOf(Value shaped, unsigned dim) {
  auto type = cast<ShapedType>(shaped.getType());
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  if (auto found = sizes.find({shaped, dim}); found != sizes.end())
    return found->second;
  std::optional<Index> size = knownSize(shaped, dim);
  if (!size)
    size = derive(cast<OpResult>(shaped), dim);
  return sizes[{shaped, dim}] = *size;
}

Indices Shapes::of(Value shaped) {
  Indices shape;
  for (int64_t dim : llvm::seq(cast<ShapedType>(shaped.getType()).getRank()))
    shape.push_back(sizeOf(shaped, dim));
  return shape;
}

Index Shapes::extentOfLoop(linalg::LinalgOp op, unsigned loop) {
  SmallVector<std::pair<Value, unsigned>> places;
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, expr] : llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (expr == getAffineDimExpr(loop, op.getContext()))
        places.emplace_back(operand.get(), dim);
  // On tensors all these sizes are equal. On memrefs the first decides, as it does upstream.
  if (op.hasPureTensorSemantics())
    for (auto [operand, dim] : places)
      if (!cast<ShapedType>(operand.getType()).isDynamicDim(dim))
        return sizeOf(operand, dim);
  return sizeOf(places.front().first, places.front().second);
}

Index Shapes::derive(OpResult result, unsigned dim) {
  return TypeSwitch<Operation *, Index>(result.getOwner())
      .Case([&](linalg::LinalgOp op) {
        return extentOfLoop(op, op.getIndexingMapMatchingResult(result).getDimPosition(dim));
      })
      .Case<linalg::PackOp, linalg::UnPackOp, tensor::InsertSliceOp>(
          [&](auto op) { return sizeOf(op.getDest(), dim); })
      .Case([&](tensor::CastOp op) { return sizeOf(op.getSource(), dim); })
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto op) {
        return toIndex(op.getDynamicSizes()[op.getType().getDynamicDimIndex(dim)]);
      })
      .Case([&](tensor::ExpandShapeOp op) { return toIndex(op.getMixedOutputShape()[dim]); })
      .Case([&](tensor::CollapseShapeOp op) {
        Index size = 1;
        for (SmallVector<ReassociationIndices, 4> groups = op.getReassociationIndices();
             int64_t part : groups[dim])
          size = space.multiply(size, sizeOf(op.getSrc(), part));
        return size;
      })
      .Case([&](tensor::ExtractSliceOp op) {
        llvm::SmallBitVector kept = ~op.getDroppedDims();
        return toIndex(op.getMixedSizes()[*std::next(kept.set_bits_begin(), dim)]);
      })
      .Case([&](tensor::PadOp op) {
        return sizeOf(op.getSource(), dim) + toIndex(op.getMixedLowPad()[dim]) +
               toIndex(op.getMixedHighPad()[dim]);
      })
      .Case([&](tensor::ConcatOp op) {
        Index size = sizeOf(op.getInputs().front(), dim);
        if (dim == op.getDim())
          for (Value input : op.getInputs().drop_front())
            size = size + sizeOf(input, dim);
        return size;
      })
      .DefaultUnreachable("the op cannot be part of a group");
}

} // namespace pleat::schedule
