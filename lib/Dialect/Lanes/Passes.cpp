#include "pleat/Dialect/Lanes/Passes.h"

namespace pleat {

void registerLanesDialect(mlir::DialectRegistry &registry) {}

void registerLanesPasses() {}

void buildCanonicalizeLanesPipeline(mlir::OpPassManager &pm) {}

void buildLanesToVectorPipeline(mlir::OpPassManager &pm) {}

} // namespace pleat
