#ifndef PLEAT_DIALECT_LANES_PASSES_H
#define PLEAT_DIALECT_LANES_PASSES_H

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Adds the `lanes` dialect.
void registerLanesDialect(mlir::DialectRegistry &registry);

/// Makes the `lanes` passes available by name.
void registerLanesPasses();

/// Brings all vector data movement to its canonical form. Runs on a module.
void buildCanonicalizeLanesPipeline(mlir::OpPassManager &pm);

/// Rewrites every `lanes` op with ops of the upstream vector dialect. Runs on a module.
void buildLanesToVectorPipeline(mlir::OpPassManager &pm);

} // namespace pleat

#endif // PLEAT_DIALECT_LANES_PASSES_H
