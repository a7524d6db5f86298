#include "pleat/Schedule/Passes.h"

#include "Dialect/Device/Ops.h"
#include "Formula/KernelOps.h"
#include "Fusion/Passes.h"
#include "Schedule/Passes.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {

void registerScheduleDialects(DialectRegistry &registry) {
  registry.insert<device::DeviceDialect, kernel::KernelDialect>();
}

void buildNormalizePipeline(OpPassManager &pm, const CodegenOptions &options) {
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(schedule::createNormalizePass(options));
  functions.addPass(upstream::createMergeEqualOpsPass());
  functions.addPass(schedule::createRoundSharedProductsPass());
}

void buildGroupPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addNestedPass<func::FuncOp>(schedule::createFormGroupsPass());
}

void buildSchedulePipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addNestedPass<func::FuncOp>(schedule::createChooseThreadedLoopsPass(options));
  pm.addPass(schedule::createEmitKernelsPass(options));
  pm.addPass(upstream::createEraseUnusedSymbolsPass());
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(upstream::createMergeEqualOpsPass());
  if (!options.target.device)
    functions.addPass(schedule::createPlanScratchPass());
}

} // namespace pleat
