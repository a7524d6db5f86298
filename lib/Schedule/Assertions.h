#ifndef PLEAT_LIB_SCHEDULE_ASSERTIONS_H
#define PLEAT_LIB_SCHEDULE_ASSERTIONS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace pleat::schedule {

/// Asserts, before `op`, that its operands' dynamic sizes fit its loops.
void assertSizesAgree(mlir::RewriterBase &rewriter, mlir::linalg::LinalgOp op);
void assertSizesAgree(mlir::tensor::ConcatOp op);

/// Moves the assertions in the body of `op` to loops of their own before it, so that the rest is a
/// plain formula. Front ends check each index of a gather in this way.
void hoistAssertions(mlir::RewriterBase &rewriter, mlir::linalg::LinalgOp op);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_ASSERTIONS_H
