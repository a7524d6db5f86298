#include "pleat/Dialect/Abstract/Passes.h"

#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"

using namespace mlir;

namespace pleat::abstract {
namespace {

struct AbstractUnreadPass : PassWrapper<AbstractUnreadPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AbstractUnreadPass)

  StringRef getArgument() const override { return "pleat-abstract-unread"; }
  StringRef getDescription() const override {
    return "Make abstract the tensors of which only the shape is needed";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    insertTransformDependencies(registry);
  }
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      abstractUnreadTensors(function);
  }
};

struct LowerAbstractPass : PassWrapper<LowerAbstractPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerAbstractPass)

  StringRef getArgument() const override { return "pleat-lower-abstract"; }
  StringRef getDescription() const override { return "Replace abstract tensors by their sizes"; }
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

std::unique_ptr<Pass> createAbstractUnreadPass() { return std::make_unique<AbstractUnreadPass>(); }

std::unique_ptr<Pass> createLowerAbstractPass() { return std::make_unique<LowerAbstractPass>(); }

void registerAbstractPasses() {
  registerPass(createAbstractUnreadPass);
  registerPass(createLowerAbstractPass);
}

} // namespace pleat::abstract
