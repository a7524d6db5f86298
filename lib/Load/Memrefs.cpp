// Leaves only the memory that a CPU has: one address space, strided layouts, and no DMA engine.

#include "Load/Load.h"
#include "Support/Atomics.h"
#include "Support/Placement.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;

namespace pleat {
namespace {

/// The indices that lie `distance` elements after `start`, in row-major order.
SmallVector<Value> advance(FoldingBuilder &b, Value buffer, ValueRange start, Value distance) {
  SmallVector<Value> indices(start);
  for (size_t dim = indices.size(); dim-- > 0;) {
    Value sum = b.plus(start[dim], distance);
    Value size = memref::DimOp::create(b, buffer, static_cast<int64_t>(dim));
    indices[dim] = dim > 0 ? arith::RemUIOp::create(b, sum, size).getResult() : sum;
    if (dim > 0)
      distance = arith::DivUIOp::create(b, sum, size);
  }
  return indices;
}

/// Copies at once. The stride applies to the slower memory, which is that of the lower number.
void expandDma(memref::DmaStartOp dma) {
  auto speed = [](Value buffer) {
    auto space =
        dyn_cast_if_present<IntegerAttr>(cast<MemRefType>(buffer.getType()).getMemorySpace());
    return space ? space.getValue().getSExtValue() : 0;
  };
  FoldingBuilder b(dma);
  Value from = b.enterLoop(dma.getNumElements());
  Value to = from;
  if (dma.isStrided()) {
    Value run = arith::DivUIOp::create(b, from, dma.getNumElementsPerStride());
    Value within = arith::RemUIOp::create(b, from, dma.getNumElementsPerStride());
    (speed(dma.getSrcMemRef()) <= speed(dma.getDstMemRef()) ? from : to) =
        b.plus(b.times(run, dma.getStride()), within);
  }
  Value element = memref::LoadOp::create(b, dma.getSrcMemRef(),
                                         advance(b, dma.getSrcMemRef(), dma.getSrcIndices(), from));
  memref::StoreOp::create(b, element, dma.getDstMemRef(),
                          advance(b, dma.getDstMemRef(), dma.getDstIndices(), to));
  dma.erase();
}

bool hasOtherLayout(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && !buffer.isStrided();
}

/// No op can tell where the elements of a layout that is not strided lie, so any order will do.
LogicalResult simplifyTypes(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    bool meetsOtherCode =
        function.isExternal() || function->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName());
    if (meetsOtherCode && (llvm::any_of(function.getArgumentTypes(), hasOtherLayout) ||
                           llvm::any_of(function.getResultTypes(), hasOtherLayout)))
      return emitError(function.getLoc(), "cannot pass a memref whose layout is not strided");
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::get(type.getShape(), type.getElementType(),
                           hasOtherLayout(type) ? nullptr : type.getLayout());
  });
  replacer.addReplacement([](UnrankedMemRefType type) -> Type {
    return UnrankedMemRefType::get(type.getElementType(), Attribute());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk([](bufferization::AllocTensorOp op) { op.removeMemorySpaceAttr(); });
  for (memref::MemorySpaceCastOp cast : collect<memref::MemorySpaceCastOp>(module))
    replaceOp(cast, cast.getSource());
  return success();
}

/// Makes a strided buffer a view of a flat one.
template <typename Alloc>
void flatten(Alloc alloc) {
  MemRefType type = alloc.getType();
  if (type.getLayout().isIdentity())
    return alloc.getSymbolOperandsMutable().clear();
  FoldingBuilder b(alloc);
  Value zero = b.index(0);
  Value one = b.index(1);
  AffineExpr layout = type.getLayout().getAffineMap().getResult(0);
  auto address = [&](std::optional<int64_t> unitDim) {
    SmallVector<Value> indices(type.getRank(), zero);
    if (unitDim)
      indices[*unitDim] = one;
    return affine::expandAffineExpr(b, b.getLoc(), layout, indices, alloc.getSymbolOperands());
  };
  Placement placement{address(std::nullopt), b.valuesOf(alloc.getMixedSizes())};
  Value span = b.plus(placement.offset, one);
  for (auto [dim, size] : llvm::enumerate(placement.sizes)) {
    Value stride = b.minus(address(dim), placement.offset);
    Value reach = b.times(b.minus(size, one), stride);
    span = b.plus(span, arith::MaxSIOp::create(b, reach, zero));
    placement.strides.push_back(stride);
  }
  Value flat = Alloc::create(b, MemRefType::get({ShapedType::kDynamic}, type.getElementType()),
                             span, alloc.getAlignmentAttr());
  replaceOp(alloc, placement.view(b, flat, type));
}

} // namespace

LogicalResult expandMemRefOps(ModuleOp module) {
  module.walk(expandDma);
  module.walk([](memref::DmaWaitOp wait) { wait.erase(); });
  if (failed(simplifyTypes(module)))
    return failure();
  // The body of an update may not call or load, and the formulas of math functions do.
  module.walk([](memref::GenericAtomicRMWOp op) {
    auto isMath = [](Operation *inner) { return isa<math::MathDialect>(inner->getDialect()); };
    if (llvm::any_of(collect<Operation *>(op), isMath))
      hoistUpdate(op);
  });
  module.walk(flatten<memref::AllocOp>);
  module.walk(flatten<memref::AllocaOp>);
  return success();
}

} // namespace pleat
