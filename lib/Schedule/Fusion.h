// Turns tensor ops into stages, by deciding which values are stored and inlining all the others.

#ifndef PLEAT_LIB_SCHEDULE_FUSION_H
#define PLEAT_LIB_SCHEDULE_FUSION_H

#include "Schedule/Emitter.h"
#include "Schedule/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace pleat::schedule {

/// Fills the emitter's program with the stages of a bufferized group, producers first.
mlir::LogicalResult buildStages(kernel::GroupOp group, Emitter &emitter);

/// Gives the emitter's program the one stage of a schedulable op on memrefs.
void buildStage(mlir::linalg::LinalgOp op, Emitter &emitter);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_FUSION_H
