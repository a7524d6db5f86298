#include "pleat/Math/Passes.h"

namespace pleat {

void registerMathPasses() {}

void buildExpandMathPipeline(mlir::OpPassManager &pm, const CodegenOptions &options) {}

} // namespace pleat
