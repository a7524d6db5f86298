#ifndef PLEAT_DIALECT_COMPUTE_LOWER_H
#define PLEAT_DIALECT_COMPUTE_LOWER_H

#include "Dialect/Compute/Structure.h"

namespace pleat::compute {

/// The value of `expr`, given one value for each loop.
mlir::OpFoldResult evaluate(mlir::ImplicitLocOpBuilder &b, mlir::AffineExpr expr,
                            llvm::ArrayRef<mlir::OpFoldResult> loops);

/// A box within a tensor, a memref or an abstract tensor.
mlir::Value buildSlice(mlir::ImplicitLocOpBuilder &b, mlir::Value operand,
                       llvm::ArrayRef<mlir::OpFoldResult> starts,
                       llvm::ArrayRef<mlir::OpFoldResult> lengths);

/// The `outs` of `op`. If it has none, an abstract tensor with the sizes that its inputs imply.
mlir::Value buildOutput(mlir::OpBuilder &builder, ComputeOp op, const Structure &structure);

/// The tensor or memref that `op` starts from, given its `outs` or a tile of it.
mlir::Value buildInitialValue(mlir::OpBuilder &builder, ComputeOp op, const Structure &structure,
                              mlir::Value output);

/// The `linalg.generic` that computes `op` on `operands`, one for each use. They may be tiles that
/// start at `offsets` in the loops.
mlir::Operation *buildGeneric(mlir::OpBuilder &builder, ComputeOp op, const Structure &structure,
                              mlir::ValueRange operands,
                              llvm::ArrayRef<mlir::OpFoldResult> offsets = {});

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_LOWER_H
