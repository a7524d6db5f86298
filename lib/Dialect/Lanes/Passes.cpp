#include "pleat/Dialect/Lanes/Passes.h"

#include "Dialect/Lanes/Transforms.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {

#define GEN_PASS_DECL_UNROLLPASS
#define GEN_PASS_DEF_CANONICALIZELANESPASS
#define GEN_PASS_DEF_LANESTOVECTORPASS
#define GEN_PASS_DEF_UNROLLPASS
#define GEN_PASS_DEF_VECTORIZERESHAPESPASS
#include "pleat/Passes.h.inc"

namespace {

void forEachFunction(Operation *root, function_ref<void(Operation *)> transform) {
  root->walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    transform(function);
    return WalkResult::skip();
  });
}

struct CanonicalizeLanesPass : impl::CanonicalizeLanesPassBase<CanonicalizeLanesPass> {
  void runOnOperation() override { forEachFunction(getOperation(), lanes::canonicalize); }
};

struct LanesToVectorPass : impl::LanesToVectorPassBase<LanesToVectorPass> {
  void runOnOperation() override { lanes::lowerToVector(getOperation()); }
};

struct UnrollPass : impl::UnrollPassBase<UnrollPass> {
  using Base::Base;

  void runOnOperation() override {
    if (nativeShape.empty() || *llvm::min_element(nativeShape) < 1) {
      emitError(getOperation()->getLoc(),
                "pleat-unroll needs a native-shape of positive sizes, such as native-shape=4,4");
      return signalPassFailure();
    }
    forEachFunction(getOperation(), [&](Operation *function) {
      if (failed(lanes::unroll(function, nativeShape)))
        signalPassFailure();
    });
  }
};

struct VectorizeReshapesPass : impl::VectorizeReshapesPassBase<VectorizeReshapesPass> {
  void runOnOperation() override { lanes::vectorizeReshapes(getOperation()); }
};

} // namespace

void registerLanesDialect(DialectRegistry &registry) { registry.insert<lanes::LanesDialect>(); }

void registerLanesPasses() {
  PassRegistration<CanonicalizeLanesPass>();
  PassRegistration<LanesToVectorPass>();
  PassRegistration<UnrollPass>();
  PassRegistration<VectorizeReshapesPass>();
}

void buildCanonicalizeLanesPipeline(OpPassManager &pm) {
  pm.addPass(createCanonicalizeLanesPass());
}

void buildLanesToVectorPipeline(OpPassManager &pm) { pm.addPass(createLanesToVectorPass()); }

} // namespace pleat
