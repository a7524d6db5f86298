#ifndef PLEAT_LIB_SCHEDULE_PASSES_H
#define PLEAT_LIB_SCHEDULE_PASSES_H

#include "pleat/Target/Target.h"

#include "mlir/Pass/Pass.h"

namespace pleat::schedule {

// Passes.td says what each does.
std::unique_ptr<mlir::Pass> createChooseThreadedLoopsPass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createEmitKernelsPass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createPlanScratchPass();

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_PASSES_H
