#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/TilingInterfaceImpl.h"

using namespace mlir;

namespace pleat::compute {

#define GEN_PASS_DECL_TILECOMPUTEPASS
#define GEN_PASS_DEF_LOWERCOMPUTEPASS
#define GEN_PASS_DEF_TILECOMPUTEPASS
#include "pleat/Passes.h.inc"

namespace {

/// Neither pass names a dependent dialect: `compute` loads all that they build.
SmallVector<ComputeOp> collectOps(Operation *root) {
  SmallVector<ComputeOp> ops;
  if (root->getContext()->getLoadedDialect<ComputeDialect>())
    root->walk([&](ComputeOp op) { ops.push_back(op); });
  return ops;
}

struct LowerComputePass : impl::LowerComputePassBase<LowerComputePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ComputeOp op : collectOps(getOperation()))
      lowerToLinalg(rewriter, op);
  }
};

struct TileComputePass : impl::TileComputePassBase<TileComputePass> {
  using Base::Base;

  /// The tile of some ops is a `linalg.generic`, whose reduction is tiled next.
  void getDependentDialects(DialectRegistry &registry) const override {
    linalg::registerTilingInterfaceExternalModels(registry);
  }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ComputeOp op : collectOps(getOperation()))
      if (failed(tile(rewriter, op, *sizes)))
        return signalPassFailure();
  }
};

} // namespace

void registerComputePasses() {
  registerPass(createLowerComputePass);
  PassRegistration<TileComputePass>();
}

} // namespace pleat::compute
