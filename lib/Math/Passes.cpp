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
namespace {

class ExpandMathPass : public PassWrapper<ExpandMathPass, OperationPass<>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpandMathPass)

  ExpandMathPass() = default;
  ExpandMathPass(const ExpandMathPass &other) : PassWrapper(other) {}
  explicit ExpandMathPass(const CodegenOptions &options) {
    precise = options.preciseMath;
    hasFMA = options.target.hasFMA;
    hasRounding = options.target.hasRounding;
    hasGather = options.target.hasGather;
  }

  StringRef getArgument() const override { return "pleat-expand-math"; }
  StringRef getDescription() const override {
    return "Expand the ops of the math dialect inline, to within 3.5 ULP or 1 ULP";
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                    math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                    tensor::TensorDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    Operation *root = getOperation();
    if (!root->hasTrait<OpTrait::SymbolTable>()) {
      root->emitError() << getArgument() << " adds functions, so it must run on a module";
      return signalPassFailure();
    }
    expandMath(root, {.hasFMA = hasFMA, .hasRounding = hasRounding, .hasGather = hasGather},
               precise);
  }

private:
  Option<bool> precise{*this, "precise", llvm::cl::desc("Err by at most 1 ULP, in place of 3.5")};
  Option<bool> hasFMA{*this, "fma", llvm::cl::init(true),
                      llvm::cl::desc("The target has a fused multiply-add")};
  Option<bool> hasRounding{*this, "rounding", llvm::cl::init(true),
                           llvm::cl::desc("The target rounds to whole numbers in one instruction")};
  Option<bool> hasGather{*this, "gather",
                         llvm::cl::desc("The target is quick to read a table in each lane")};
};

} // namespace

void registerMathPasses() { PassRegistration<ExpandMathPass>(); }

void buildExpandMathPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(std::make_unique<ExpandMathPass>(options));
}

} // namespace pleat
