#include "Help.h"
#include "pleat/Dialect/Compute/Compute.h"
#include "pleat/Driver/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  pleat::registerDialects(registry);
  pleat::compute::registerOpsOption(registry);
  pleat::registerPasses();
  llvm::cl::extrahelp examples(pleat::examplesOf("pleat-opt"));
  llvm::cl::SetVersionPrinter(pleat::printVersion);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Pleat's optimizer\n", registry));
}
