#ifndef PLEAT_SUPPORT_PLACEMENT_H
#define PLEAT_SUPPORT_PLACEMENT_H

#include "Support/FoldingBuilder.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace pleat {

/// Where the elements of a memref lie in its memory, as values that fold: element `i` is at
/// `offset + i * strides`.
struct Placement {
  /// In row-major order.
  static Placement dense(FoldingBuilder &b, llvm::ArrayRef<mlir::Value> sizes);

  mlir::Value locate(FoldingBuilder &b, mlir::ValueRange indices) const;
  mlir::Value sizeOf(FoldingBuilder &b, mlir::Value dim) const;

  /// Takes the rank of `type`, and a constant for each number that it knows.
  void sharpen(FoldingBuilder &b, mlir::MemRefType type);

  /// The placement of the result of `op`, if that only shows these elements in another way.
  std::optional<Placement> through(FoldingBuilder &b, mlir::Operation *op) const;
  /// These elements of the allocation of `memory`, as a `type`, whose own numbers take precedence.
  mlir::Value view(mlir::ImplicitLocOpBuilder &b, mlir::Value memory, mlir::MemRefType type) const;

  mlir::Value offset;
  llvm::SmallVector<mlir::Value> sizes;
  llvm::SmallVector<mlir::Value> strides;
};

/// A folded product of indices.
mlir::Value multiplyAll(FoldingBuilder &b, llvm::ArrayRef<mlir::Value> factors);

} // namespace pleat

#endif // PLEAT_SUPPORT_PLACEMENT_H
