#include "Support/Steps.h"

#include "Support/Places.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {

#define GEN_PASS_DEF_STEPPASS
#include "pleat/Passes.h.inc"

namespace {

class StepPass : public impl::StepPassBase<StepPass> {
public:
  StepPass(StringLiteral name, std::function<LogicalResult(ModuleOp)> body)
      : name(name), body(std::move(body)) {}

  StringRef getName() const override { return name; }

  void runOnOperation() override {
    if (failed(body(getOperation())))
      signalPassFailure();
  }

private:
  StringLiteral name;
  std::function<LogicalResult(ModuleOp)> body;
};

} // namespace

void addStep(OpPassManager &pm, StringLiteral name, std::function<LogicalResult(ModuleOp)> run) {
  pm.addPass(std::make_unique<StepPass>(name, std::move(run)));
}

std::string describePlace(Location loc) {
  std::string file;
  if (FileLineColLoc place = findLine(loc))
    file = (place.getFilename().getValue() + ":" + Twine(place.getLine()) + ":" +
            Twine(place.getColumn()))
               .str();
  std::string layer = findLayer(loc);
  if (layer.empty())
    return file.empty() ? "" : file + ": ";
  return layer + (file.empty() ? "" : " (" + asPlainText(file) + ")") + ": ";
}

} // namespace pleat
