#include "pleat/Driver/Registration.h"

#include "pleat/Schedule/Passes.h"

namespace pleat {

void registerDialects(mlir::DialectRegistry &registry) { registerScheduleDialects(registry); }

void registerPasses() {}

} // namespace pleat
