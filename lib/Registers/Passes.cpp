#include "pleat/Registers/Passes.h"

#include "Dialect/Lanes/Transforms.h"
#include "Dialect/Lanes/Vscale.h"
#include "Dialect/Registers/Registers.h"
#include "Registers/Report.h"
#include "Registers/Signatures.h"
#include "Registers/Steps.h"
#include "Registers/VectorBuilder.h"
#include "Support/VectorLength.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {
namespace {

using namespace registers;

LogicalResult checkVectors(ModuleOp module) {
  auto check = [](Type type, Location loc) -> LogicalResult {
    auto vector = dyn_cast<VectorType>(type);
    if (vector && !lanes::hasLanes(vector))
      return emitError(loc, "cannot compile ")
             << type << ": it has more than " << lanes::maxLanes << " elements";
    return success();
  };
  WalkResult result = module.walk([&](Block *block) -> WalkResult {
    SmallVector<Value> values(block->getArguments());
    for (Operation &op : *block)
      llvm::append_range(values, op.getResults());
    return success(llvm::all_of(
        values, [&](Value value) { return succeeded(check(value.getType(), value.getLoc())); }));
  });
  return failure(result.wasInterrupted());
}

/// Upstream verifies a contraction of any two types.
WalkResult checkPromotion(vector::ContractionOp op) {
  Type from = op.getLhsType().getElementType();
  Type to = getElementTypeOrSelf(op.getAccType());
  bool widens = to.isFloat() && from.isFloat() && getElementBits(from) < getElementBits(to);
  if (to.isIntOrIndexOrFloat() && (from == to || widens || from.isIntOrIndex()))
    return success();
  return emitError(op.getLoc()) << "cannot compile 'vector.contract': operands of " << from
                                << " cannot be promoted to " << to;
}

/// Leaves only valid vectors with at most one scalable dimension, and no `vector.mask`.
LogicalResult admit(ModuleOp module, const CodegenOptions &options) {
  const Target &target = options.target;
  if (failed(target.scalableBits ? lanes::checkShapes(module)
                                 : lanes::fixVscale(module, target.vectorBits, kLengthSetters)) ||
      failed(checkVectors(module)) || module.walk(checkPromotion).wasInterrupted())
    return failure();
  upstream::eraseUnreachableCode(module);
  simplifyOps(module, options);
  serializeVectorReductions(module);
  return lowerMatrices(module, options);
}

/// Leaves only elementwise ops, views, plain loads and stores, and ops on single registers.
LogicalResult prepare(ModuleOp module, const Signatures &signatures,
                      const CodegenOptions &options) {
  if (failed(simplifyAccesses(module)))
    return failure();
  lanes::eraseDeadOps(module);
  if (options.target.scalableBits && failed(lowerScalableVectors(module, options)))
    return failure();
  if (failed(spillLargeVectors(module, signatures, options)))
    return failure();
  expandReductions(module, options);
  splitIntoRegisters(module, options.target);
  widenNarrowAccesses(module);
  lanes::eraseDeadOps(module);
  return success();
}

/// A pass that takes its options from the pipeline, or else from the command line.
template <typename Derived>
struct TargetPass : PassWrapper<Derived, OperationPass<ModuleOp>> {
  TargetPass() = default;
  TargetPass(const TargetPass &other)
      : PassWrapper<Derived, OperationPass<ModuleOp>>(other), given(other.given) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<RegistersDialect, lanes::LanesDialect, arith::ArithDialect,
                    bufferization::BufferizationDialect, LLVM::LLVMDialect, math::MathDialect,
                    memref::MemRefDialect, scf::SCFDialect, tensor::TensorDialect, ub::UBDialect,
                    vector::VectorDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = this->getOperation();
    CodegenOptions options = given.value_or(CodegenOptions{.strictFP = strictFP});
    if (llvm::Error error =
            given ? llvm::Error::success() : Target::lookup(target, cpu).moveInto(options.target)) {
      emitError(module.getLoc(), llvm::toString(std::move(error)));
      return this->signalPassFailure();
    }
    auto &derived = static_cast<Derived &>(*this);
    derived.adjust(options);
    if (failed(admit(module, options)))
      return this->signalPassFailure();
    Signatures signatures(module);
    if (failed(prepare(module, signatures, options)))
      return this->signalPassFailure();
    derived.finish(module, signatures, options);
  }

  std::optional<CodegenOptions> given;
  Pass::Option<std::string> target{*this, "target", llvm::cl::desc("As for pleat --target"),
                                   llvm::cl::init("native")};
  Pass::Option<std::string> cpu{*this, "cpu", llvm::cl::desc("An LLVM CPU name")};
  Pass::Option<bool> strictFP{*this, "strict-fp",
                              llvm::cl::desc("Keep the source's order and roundings")};
};

struct AssignLayoutsPass : TargetPass<AssignLayoutsPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AssignLayoutsPass)
  StringRef getArgument() const override { return "pleat-assign-layouts"; }
  StringRef getDescription() const override {
    return "Choose how each vector lies in registers, and show it in the IR";
  }

  static void adjust(CodegenOptions &) {}
  static void finish(ModuleOp module, const Signatures &signatures, const CodegenOptions &options) {
    showLayouts(module, signatures, options.target);
  }
};

struct LowerToRegistersPass : TargetPass<LowerToRegistersPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToRegistersPass)
  LowerToRegistersPass() = default;
  LowerToRegistersPass(const LowerToRegistersPass &other) : TargetPass(other) {}
  StringRef getArgument() const override { return "pleat-lower-to-registers"; }
  StringRef getDescription() const override {
    return "Lower all vectors to scalars and to 1-D vectors that fit a register";
  }

  void adjust(CodegenOptions &options) const {
    if (warnShuffles)
      options.onMovement = warnOfShuffles;
  }
  static void finish(ModuleOp module, const Signatures &signatures, const CodegenOptions &options) {
    emitRegisters(module, signatures, options);
    lanes::eraseDeadOps(module);
  }

  Option<bool> warnShuffles{*this, "warn-shuffles",
                            llvm::cl::desc("Warn of each movement that is not free")};
};

struct ClassifyMovementPass : PassWrapper<ClassifyMovementPass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ClassifyMovementPass)
  ClassifyMovementPass() = default;
  ClassifyMovementPass(const ClassifyMovementPass &other) : PassWrapper(other) {}
  StringRef getArgument() const override { return "pleat-classify-movement"; }
  StringRef getDescription() const override {
    return "Remark on what each movement takes on a machine with given registers";
  }

  void runOnOperation() override {
    constexpr int64_t kMaxSide = 256;
    SmallVector<int64_t> sizes;
    for (StringRef size : llvm::split(shape.getValue(), 'x'))
      if (size.getAsInteger(10, sizes.emplace_back()) || sizes.back() < 1 ||
          sizes.back() > kMaxSide || sizes.size() > 2) {
        emitError(getOperation()->getLoc())
            << "pleat-classify-movement needs a register of one or two sizes from 1 to " << kMaxSide
            << ", such as register=8 or register=4x4";
        return signalPassFailure();
      }
    classifyMovements(getOperation(), sizes);
    markAllAnalysesPreserved();
  }

  Option<std::string> shape{*this, "register",
                            llvm::cl::desc("The shape of a register, such as 4x4")};
};

} // namespace

void registerRegistersDialect(DialectRegistry &registry) { registry.insert<RegistersDialect>(); }

void registerRegistersPasses() {
  PassRegistration<AssignLayoutsPass>();
  PassRegistration<LowerToRegistersPass>();
  PassRegistration<ClassifyMovementPass>();
}

void buildRegistersPipeline(OpPassManager &pm, const CodegenOptions &options) {
  auto pass = std::make_unique<LowerToRegistersPass>();
  pass->given = options;
  pm.addPass(std::move(pass));
}

} // namespace pleat
