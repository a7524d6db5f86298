#include "pleat/Schedule/Passes.h"

#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {

void registerScheduleDialects(DialectRegistry &registry) {}

void buildNormalizePipeline(OpPassManager &pm, const CodegenOptions &options) {}

void buildGroupPipeline(OpPassManager &pm, const CodegenOptions &options) {}

void buildSchedulePipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(createConvertLinalgToLoopsPass());
}

} // namespace pleat
