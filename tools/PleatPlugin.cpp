// Pleat's dialects and passes for stock mlir-opt: --load-dialect-plugin and --load-pass-plugin.

#include "Driver/Version.h"
#include "pleat/Dialect/Compute/Compute.h"
#include "pleat/Driver/Registration.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

/// One process may load this file as both kinds of plugin.
static void registerPassesOnce() {
  static std::once_flag registered;
  std::call_once(registered, pleat::registerPasses);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Pleat", PLEAT_VERSION, [](mlir::DialectRegistry *registry) {
            pleat::registerDialects(*registry);
            pleat::compute::registerOpsOption(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Pleat", PLEAT_VERSION, registerPassesOnce};
}
