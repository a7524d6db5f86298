#ifndef PLEAT_SUPPORT_LINALGLOOPS_H
#define PLEAT_SUPPORT_LINALGLOOPS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace pleat {

/// Builds the plain loops of an op on memrefs, whose maps must determine their sizes, and gives
/// them from the outside in. With `inParallel`, each run of parallel ones is an `scf.parallel`.
llvm::SmallVector<mlir::Operation *>
buildLinalgLoops(mlir::OpBuilder builder, mlir::linalg::LinalgOp op, bool inParallel = false);

} // namespace pleat

#endif // PLEAT_SUPPORT_LINALGLOOPS_H
