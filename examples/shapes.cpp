// Reads the sizes of four kinds of value with one call. It links only PleatAbstract and
// PleatShaped.

#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

int main() {
  MLIRContext context;
  context.loadDialect<func::FuncDialect, pleat::abstract::AbstractDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      R"(func.func @f(%a: tensor<*xf32>, %b: memref<?x4xi8>, %c: vector<[4]xf32>,
                      %d: !abstract.tensor<?x4xf32>) { return })",
      &context);
  if (!module)
    return 1;
  auto function = module->lookupSymbol<func::FuncOp>("f");
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (Value argument : function.getArguments()) {
    if (auto ranked = dyn_cast<pleat::RankedShaped>(argument.getType()))
      llvm::outs() << "// " << ranked << " starts with " << ranked.getDimSize(0) << "\n";
    pleat::createDimOp(builder, function.getLoc(), argument, 0);
  }
  llvm::outs() << function << "\n";
  return 0;
}
