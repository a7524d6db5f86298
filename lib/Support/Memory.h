// Views of memrefs, and what ops do with the memory of their operands.

#ifndef PLEAT_SUPPORT_MEMORY_H
#define PLEAT_SUPPORT_MEMORY_H

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::linalg {
class LinalgOp;
} // namespace mlir::linalg

namespace pleat {

/// The memref that `memref` is a view of, or itself.
mlir::Value underlyingBuffer(mlir::Value memref);

/// Whether the two memrefs are views of different allocations, of which one is made here.
bool areDistinct(mlir::Value left, mlir::Value right);

/// The memrefs that `op` itself, apart from its regions, may write or free. Null stands for any.
llvm::SmallVector<mlir::Value> changedBuffers(mlir::Operation *op);

/// The loops that index `init`, if they cover it exactly once.
std::optional<llvm::SmallBitVector> getCoveringLoops(mlir::linalg::LinalgOp op,
                                                     mlir::OpOperand &init);

/// False for a use of a tensor or memref that only gives its owner a shape, or room for a result.
bool readsElements(mlir::OpOperand &use);

/// The part of `memref` that `slice` would take of a tensor, with the `shape` of that part.
mlir::Value makeSubview(mlir::ImplicitLocOpBuilder &b, mlir::Value memref,
                        mlir::OffsetSizeAndStrideOpInterface slice, llvm::ArrayRef<int64_t> shape);

/// A view of `memref` with a `shape` that lacks some of its dimensions of size one.
mlir::Value dropUnitDims(mlir::ImplicitLocOpBuilder &b, mlir::Value memref,
                         llvm::ArrayRef<int64_t> shape);

} // namespace pleat

#endif // PLEAT_SUPPORT_MEMORY_H
