// An optimizer of your own. Register your dialects and passes beside Pleat's.

#include "pleat/Driver/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  pleat::registerDialects(registry);
  pleat::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "An example\n", registry));
}
