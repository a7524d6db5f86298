// Turns tensor ops into stages, by deciding which values are stored and inlining all the others.

#ifndef PLEAT_LIB_FUSION_FUSION_H
#define PLEAT_LIB_FUSION_FUSION_H

#include "Formula/IndexBuilder.h"
#include "Formula/KernelOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace pleat::schedule {

/// Fills the indexer's program with the stages of a bufferized group, producers first.
mlir::LogicalResult buildStages(kernel::GroupOp group, IndexBuilder &indexer);

/// Gives the indexer's program the one stage of a schedulable op on memrefs.
void buildStage(mlir::linalg::LinalgOp op, IndexBuilder &indexer);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_FUSION_H
