#ifndef PLEAT_SUPPORT_PARALLELLOOPS_H
#define PLEAT_SUPPORT_PARALLELLOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pleat {

/// Replaces `loop` by a nest of `scf.for`, into which its body moves.
void makeSequential(mlir::scf::ParallelOp loop);

/// On a function that is given the most parts that are worth sharing in some work, and tells how
/// many threads are to share it. The backend gives it a body that asks the host.
constexpr llvm::StringLiteral kThreadCountTag = "pleat.thread_count";

/// Calls that function, which is defined on first use.
mlir::Value countThreads(mlir::ImplicitLocOpBuilder &b, mlir::Value parts);

} // namespace pleat

#endif // PLEAT_SUPPORT_PARALLELLOOPS_H
