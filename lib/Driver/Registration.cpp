#include "pleat/Driver/Registration.h"

#include "Driver/Pipeline.h"
#include "Load/Load.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Dialect/Array/Array.h"
#include "pleat/Dialect/Compute/Passes.h"
#include "pleat/Dialect/Lanes/Passes.h"
#include "pleat/Math/Passes.h"
#include "pleat/Registers/Passes.h"
#include "pleat/Schedule/Passes.h"

namespace pleat {

void registerDialects(mlir::DialectRegistry &registry) {
  registerShapedModels(registry);
  registry.insert<abstract::AbstractDialect, array::ArrayDialect, compute::ComputeDialect>();
  registerLanesDialect(registry);
  registerRegistersDialect(registry);
  registerScheduleDialects(registry);
}

void registerPasses() {
  abstract::registerAbstractPasses();
  compute::registerComputePasses();
  mlir::registerPass(createNoFloatPass);
  registerLanesPasses();
  registerMathPasses();
  registerRegistersPasses();
  registerStages();
}

} // namespace pleat
