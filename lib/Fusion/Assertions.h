#ifndef PLEAT_LIB_FUSION_ASSERTIONS_H
#define PLEAT_LIB_FUSION_ASSERTIONS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace pleat::schedule {

/// Leaves the body of `op` a plain formula. Pleat's own assertions in it become `kernel.checked`,
/// and the program's move to loops of their own before it.
void hoistAssertions(mlir::RewriterBase &rewriter, mlir::linalg::LinalgOp op);

/// Turns each `kernel.checked` back into an assertion, on all its lanes.
void expandCheckedValues(mlir::Operation *root, bool canStop);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_ASSERTIONS_H
