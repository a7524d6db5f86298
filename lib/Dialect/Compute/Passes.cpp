#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/TilingInterfaceImpl.h"

using namespace mlir;

namespace pleat::compute {
namespace {

/// Neither pass names a dependent dialect: `compute` loads all that they build.
SmallVector<ComputeOp> collectOps(Operation *root) {
  SmallVector<ComputeOp> ops;
  if (root->getContext()->getLoadedDialect<ComputeDialect>())
    root->walk([&](ComputeOp op) { ops.push_back(op); });
  return ops;
}

struct LowerComputePass : PassWrapper<LowerComputePass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerComputePass)

  StringRef getArgument() const override { return "pleat-lower-compute"; }
  StringRef getDescription() const override { return "Rewrite compute ops to linalg.generic"; }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ComputeOp op : collectOps(getOperation()))
      lowerToLinalg(rewriter, op);
  }
};

class TileComputePass : public PassWrapper<TileComputePass, OperationPass<>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TileComputePass)

  TileComputePass() = default;
  TileComputePass(const TileComputePass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "pleat-tile-compute"; }
  StringRef getDescription() const override { return "Cut compute ops into tiles, with scf.for"; }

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

private:
  ListOption<int64_t> sizes{*this, "sizes",
                            llvm::cl::desc("For each loop in order; 0 leaves a loop whole")};
};

} // namespace

std::unique_ptr<Pass> createLowerComputePass() { return std::make_unique<LowerComputePass>(); }

void registerComputePasses() {
  registerPass(createLowerComputePass);
  PassRegistration<TileComputePass>();
}

} // namespace pleat::compute
