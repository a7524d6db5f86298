#ifndef PLEAT_LIB_FUSION_PASSES_H
#define PLEAT_LIB_FUSION_PASSES_H

#include "pleat/Target/Target.h"

#include "mlir/Pass/Pass.h"

namespace pleat::schedule {

// Passes.td says what each does.
std::unique_ptr<mlir::Pass> createNormalizePass(const CodegenOptions &options);
std::unique_ptr<mlir::Pass> createRoundSharedProductsPass();
std::unique_ptr<mlir::Pass> createFormGroupsPass();

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_PASSES_H
