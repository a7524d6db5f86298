#include "pleat/Dialect/Abstract/Passes.h"

#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"

using namespace mlir;

namespace pleat::abstract {

#define GEN_PASS_DEF_ABSTRACTUNREADPASS
#define GEN_PASS_DEF_LOWERABSTRACTPASS
#include "pleat/Passes.h.inc"

namespace {

struct AbstractUnreadPass : impl::AbstractUnreadPassBase<AbstractUnreadPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    insertTransformDependencies(registry);
  }
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      abstractUnreadTensors(function);
  }
};

struct LowerAbstractPass : impl::LowerAbstractPassBase<LowerAbstractPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    insertTransformDependencies(registry);
  }
  void runOnOperation() override {
    if (failed(lowerAbstractTensors(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void insertTransformDependencies(DialectRegistry &registry) {
  insertShapedDependencies(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  registry.insert<AbstractDialect, affine::AffineDialect, scf::SCFDialect>();
}

void registerAbstractPasses() {
  registerPass(createAbstractUnreadPass);
  registerPass(createLowerAbstractPass);
}

} // namespace pleat::abstract
