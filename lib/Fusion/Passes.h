#ifndef PLEAT_LIB_FUSION_PASSES_H
#define PLEAT_LIB_FUSION_PASSES_H

#include "pleat/Target/Target.h"

#include "mlir/Pass/Pass.h"

namespace pleat::schedule {

// Each runs on a function, but for EmitKernels, which runs on a module.
std::unique_ptr<mlir::Pass> createNormalizePass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createRoundSharedProductsPass();
std::unique_ptr<mlir::Pass> createGroupPass();
std::unique_ptr<mlir::Pass> createChooseThreadedLoopsPass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createEmitKernelsPass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createPlanScratchPass();

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_PASSES_H
