// --no-float. It runs after `load`, which has dropped the functions that nothing calls.

#include "Load/Load.h"
#include "Support/DeadOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace pleat {

#define GEN_PASS_DEF_NOFLOATPASS
#include "pleat/Passes.h.inc"

namespace {

WalkResult check(Location loc, TypeRange types) {
  for (Type type : types) {
    WalkResult result = type.walk([&](FloatType real) {
      emitError(loc) << "this needs floating point, of type " << real
                     << ", which --no-float forbids";
      return WalkResult::interrupt();
    });
    if (result.wasInterrupted())
      return result;
  }
  return WalkResult::advance();
}

struct NoFloatPass : impl::NoFloatPassBase<NoFloatPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    eraseDeadOps(module);
    // An op says more about the cause than a signature does, so ops come first.
    auto checkOp = [](Operation *op) {
      return check(op->getLoc(), op->getResultTypes()).wasInterrupted()
                 ? WalkResult::interrupt()
                 : check(op->getLoc(), op->getOperandTypes());
    };
    auto checkSignature = [](FunctionOpInterface function) {
      return check(function.getLoc(), function.getFunctionType());
    };
    if (module.walk(checkOp).wasInterrupted() || module.walk(checkSignature).wasInterrupted())
      signalPassFailure();
  }
};

} // namespace

} // namespace pleat
