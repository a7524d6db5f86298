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
namespace {

/// A pass that can run on any op, and may build the ops of every dialect that `lanes` works with.
template <typename Derived>
struct LanesPass : PassWrapper<Derived, OperationPass<>> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<lanes::LanesDialect, affine::AffineDialect, arith::ArithDialect,
                    math::MathDialect, memref::MemRefDialect, tensor::TensorDialect, ub::UBDialect,
                    vector::VectorDialect>();
  }

  void forEachFunction(function_ref<void(Operation *)> transform) {
    this->getOperation()->template walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
      transform(function);
      return WalkResult::skip();
    });
  }
};

struct CanonicalizePass : LanesPass<CanonicalizePass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CanonicalizePass)
  StringRef getArgument() const override { return "pleat-canonicalize"; }
  StringRef getDescription() const override {
    return "Bring vector data movement to its canonical form";
  }
  void runOnOperation() override { forEachFunction(lanes::canonicalize); }
};

struct LanesToVectorPass : LanesPass<LanesToVectorPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LanesToVectorPass)
  StringRef getArgument() const override { return "pleat-lanes-to-vector"; }
  StringRef getDescription() const override {
    return "Rewrite the lanes dialect with ops of the vector dialect";
  }
  void runOnOperation() override { lanes::lowerToVector(getOperation()); }
};

struct UnrollPass : LanesPass<UnrollPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UnrollPass)
  UnrollPass() = default;
  UnrollPass(const UnrollPass &other) : LanesPass(other) {}
  StringRef getArgument() const override { return "pleat-unroll"; }
  StringRef getDescription() const override {
    return "Cut vectors into tiles of a native shape, through every reshape";
  }

  void runOnOperation() override {
    if (nativeShape.empty() || *llvm::min_element(nativeShape) < 1) {
      emitError(getOperation()->getLoc(),
                "pleat-unroll needs a native-shape of positive sizes, such as native-shape=4,4");
      return signalPassFailure();
    }
    forEachFunction([&](Operation *function) {
      if (failed(lanes::unroll(function, nativeShape)))
        signalPassFailure();
    });
  }

  ListOption<int64_t> nativeShape{*this, "native-shape",
                                  llvm::cl::desc("The sizes of a tile's last dimensions")};
};

struct VectorizeReshapesPass : LanesPass<VectorizeReshapesPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VectorizeReshapesPass)
  StringRef getArgument() const override { return "pleat-vectorize-reshapes"; }
  StringRef getDescription() const override {
    return "Vectorize static tensor.expand_shape and collapse_shape, keeping their groups";
  }
  void runOnOperation() override { lanes::vectorizeReshapes(getOperation()); }
};

} // namespace

void registerLanesDialect(DialectRegistry &registry) { registry.insert<lanes::LanesDialect>(); }

void registerLanesPasses() {
  PassRegistration<CanonicalizePass>();
  PassRegistration<LanesToVectorPass>();
  PassRegistration<UnrollPass>();
  PassRegistration<VectorizeReshapesPass>();
}

void buildCanonicalizeLanesPipeline(OpPassManager &pm) {
  pm.addPass(std::make_unique<CanonicalizePass>());
}

void buildLanesToVectorPipeline(OpPassManager &pm) {
  pm.addPass(std::make_unique<LanesToVectorPass>());
}

} // namespace pleat
