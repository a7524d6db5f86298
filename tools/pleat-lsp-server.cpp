// MLIR's language server, with Pleat's dialects.

#include "Help.h"
#include "pleat/Dialect/Compute/Compute.h"
#include "pleat/Driver/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  pleat::registerDialects(registry);
  pleat::compute::registerOpsOption(registry);
  // The libraries register a thousand options of their own.
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!llvm::is_contained({"ops", "help", "version"}, name))
      option->setHiddenFlag(llvm::cl::Hidden);
  llvm::cl::extrahelp examples(pleat::examplesOf("pleat-lsp-server"));
  llvm::cl::SetVersionPrinter(pleat::printVersion);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry)) ? 1 : 0;
}
