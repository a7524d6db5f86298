#ifndef PLEAT_SCHEDULE_PASSES_H
#define PLEAT_SCHEDULE_PASSES_H

#include "pleat/Target/Target.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Adds the dialect that the stages below pass between them. Its syntax is not stable.
void registerScheduleDialects(mlir::DialectRegistry &registry);

/// Rewrites named and composite linalg ops to `linalg.generic`, asserts that their dynamic sizes
/// agree, and marks the arithmetic that may be fused. Runs on a module, as all the stages do.
void buildNormalizePipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// Gathers neighbouring tensor ops into `kernel.group` ops, which bufferize as a whole.
void buildGroupPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// Takes bufferized IR, and turns each group and each linalg op into fused, packed, tiled and
/// vectorized loops. No linalg op is left. Every `scf.parallel` that is left is worth threading.
void buildSchedulePipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

} // namespace pleat

#endif // PLEAT_SCHEDULE_PASSES_H
