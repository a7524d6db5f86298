#include "pleat/Driver/Registration.h"

#include "Driver/Pipeline.h"
#include "pleat/Dialect/Lanes/Passes.h"
#include "pleat/Math/Passes.h"
#include "pleat/Schedule/Passes.h"

namespace pleat {

void registerDialects(mlir::DialectRegistry &registry) {
  registerLanesDialect(registry);
  registerScheduleDialects(registry);
}

void registerPasses() {
  registerLanesPasses();
  registerMathPasses();
  registerStages();
}

} // namespace pleat
