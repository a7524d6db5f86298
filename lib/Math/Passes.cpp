#include "pleat/Math/Passes.h"

#include "Math/Expand.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {

#define GEN_PASS_DECL_EXPANDMATHPASS
#define GEN_PASS_DEF_EXPANDMATHPASS
#include "pleat/Passes.h.inc"

namespace {

struct ExpandMathPass : impl::ExpandMathPassBase<ExpandMathPass> {
  using Base::Base;

  void runOnOperation() override {
    Operation *root = getOperation();
    if (!root->hasTrait<OpTrait::SymbolTable>()) {
      root->emitError() << getArgument() << " adds functions, so it must run on a module";
      return signalPassFailure();
    }
    expandMath(root, {.hasFMA = hasFMA, .hasRounding = hasRounding, .hasGather = hasGather},
               precise);
  }
};

} // namespace

void registerMathPasses() { PassRegistration<ExpandMathPass>(); }

void buildExpandMathPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(createExpandMathPass({.precise = options.preciseMath,
                                   .hasFMA = options.target.hasFMA,
                                   .hasRounding = options.target.hasRounding,
                                   .hasGather = options.target.hasGather}));
}

} // namespace pleat
