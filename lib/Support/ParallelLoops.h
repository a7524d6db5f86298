#ifndef PLEAT_SUPPORT_PARALLELLOOPS_H
#define PLEAT_SUPPORT_PARALLELLOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pleat {

/// Replaces `loop` by a nest of `scf.for`, into which its body moves.
void makeSequential(mlir::scf::ParallelOp loop);

} // namespace pleat

#endif // PLEAT_SUPPORT_PARALLELLOOPS_H
