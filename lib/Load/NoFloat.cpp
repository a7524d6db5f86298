// --no-float. It runs after `load`, which has dropped the functions that nothing calls.

#include "Load/Load.h"
#include "Support/DeadOps.h"
#include "Support/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace pleat {

#define GEN_PASS_DEF_NOFLOATPASS
#include "pleat/Passes.h.inc"

namespace {

/// Reports the first of `types` that has floats in it.
bool hasFloats(Location loc, TypeRange types) {
  auto report = [&](FloatType real) {
    emitError(loc) << "this needs floating point, of type " << real << ", which --no-float forbids";
    return WalkResult::interrupt();
  };
  return llvm::any_of(types, [&](Type type) { return type.walk(report).wasInterrupted(); });
}

struct NoFloatPass : impl::NoFloatPassBase<NoFloatPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    eraseDeadOps(module);
    // An op says more about the cause than a signature does, so ops come first.
    auto inOp = [](Operation *op) {
      return hasFloats(op->getLoc(), op->getResultTypes()) ||
             hasFloats(op->getLoc(), op->getOperandTypes());
    };
    auto inSignature = [](FunctionOpInterface function) {
      return hasFloats(function.getLoc(), function.getFunctionType());
    };
    if (anyOp(module, inOp) || anyOp(module, inSignature))
      signalPassFailure();
  }
};

} // namespace

} // namespace pleat
