#ifndef PLEAT_SUPPORT_PARALLELLOOPS_H
#define PLEAT_SUPPORT_PARALLELLOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pleat {

/// Copies the iteration `at`, and gives what it contributes to the reductions.
llvm::SmallVector<mlir::Value> cloneParallelBody(mlir::OpBuilder &builder,
                                                 mlir::scf::ParallelOp loop, mlir::ValueRange at);

/// Applies each of the loop's reductions to its pair of values.
llvm::SmallVector<mlir::Value> combineReductions(mlir::OpBuilder &builder,
                                                 mlir::scf::ParallelOp loop, mlir::ValueRange left,
                                                 mlir::ValueRange right);

/// Replaces `loop` by a nest of `scf.for`, into which its body moves.
void makeSequential(mlir::scf::ParallelOp loop);

} // namespace pleat

#endif // PLEAT_SUPPORT_PARALLELLOOPS_H
