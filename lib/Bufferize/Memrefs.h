// Builds the allocations and the views that stand for those of tensors.

#ifndef PLEAT_BUFFERIZE_MEMREFS_H
#define PLEAT_BUFFERIZE_MEMREFS_H

#include "Support/FoldingBuilder.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace pleat::bufferize {

/// The memref without a layout that has the shape and the elements of `type`.
mlir::BaseMemRefType denseTypeOf(mlir::Type type);

/// A new dense buffer for the elements of a tensor or a memref, with or without a rank.
mlir::Value allocateLike(FoldingBuilder &b, mlir::Value shaped, int64_t alignment,
                         bool isOnStack = false);

mlir::Value castTo(FoldingBuilder &b, mlir::Value memref, mlir::Type type);
/// Keeps the layout of `memref`.
mlir::Value castToShape(FoldingBuilder &b, mlir::Value memref, mlir::Type shaped);

/// The adjacent elements of `memory` from `offset` on, in a `shape` that has these `sizes`. A null
/// offset is zero.
mlir::Value viewRowMajor(FoldingBuilder &b, mlir::Value memory, mlir::Value offset,
                         llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<mlir::Value> sizes);

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_MEMREFS_H
