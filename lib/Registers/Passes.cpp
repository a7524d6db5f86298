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
#include "Weights/Table.h"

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

#define GEN_PASS_DECL_ASSIGNLAYOUTSPASS
#define GEN_PASS_DECL_LOWERTOREGISTERSPASS
#define GEN_PASS_DECL_CLASSIFYMOVEMENTPASS
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#define GEN_PASS_DEF_LOWERTOREGISTERSPASS
#define GEN_PASS_DEF_CLASSIFYMOVEMENTPASS
#include "pleat/Passes.h.inc"

namespace {

using namespace registers;

LogicalResult checkVectors(ModuleOp module) {
  for (Value value : collectValues(module))
    if (isa<VectorType>(value.getType()) && !lanes::hasLanes(value.getType()))
      return emitError(value.getLoc(), "cannot compile ")
             << value.getType() << ": it has more than " << lanes::maxLanes << " elements";
  return success();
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

/// The options of a pass that was named on the command line.
FailureOr<CodegenOptions> findOptions(Location loc, StringRef target, StringRef cpu,
                                      bool strictFP) {
  CodegenOptions options{.strictFP = strictFP};
  if (llvm::Error error = Target::lookup(target, cpu).moveInto(options.target))
    return emitError(loc, llvm::toString(std::move(error)));
  return options;
}

/// Runs the steps that both passes share, and then `finish`.
LogicalResult lower(ModuleOp module, const CodegenOptions &options,
                    function_ref<void(const Signatures &)> finish) {
  if (failed(admit(module, options)))
    return failure();
  Signatures signatures(module);
  if (failed(prepare(module, signatures, options)))
    return failure();
  finish(signatures);
  return success();
}

struct AssignLayoutsPass : impl::AssignLayoutsPassBase<AssignLayoutsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<CodegenOptions> options = findOptions(module.getLoc(), target, cpu, strictFP);
    auto show = [&](const Signatures &signatures) {
      showLayouts(module, signatures, options->target);
    };
    if (failed(options) || failed(lower(module, *options, show)))
      signalPassFailure();
  }
};

struct LowerToRegistersPass : impl::LowerToRegistersPassBase<LowerToRegistersPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<CodegenOptions> options =
        given ? *given : findOptions(module.getLoc(), target, cpu, strictFP);
    if (failed(options))
      return signalPassFailure();
    if (warnShuffles)
      options->onMovement = warnOfShuffles;
    auto emit = [&](const Signatures &signatures) {
      emitRegisters(module, signatures, *options);
      lanes::eraseDeadOps(module);
    };
    if (failed(lower(module, *options, emit)))
      signalPassFailure();
  }

  /// The pipeline's options, which take the place of the pass's own.
  std::optional<CodegenOptions> given;
};

struct ClassifyMovementPass : impl::ClassifyMovementPassBase<ClassifyMovementPass> {
  using Base::Base;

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
  CodegenOptions own = options;
  // What prepares the weights costs a call nothing.
  if (options.onMovement)
    own.onMovement = [tell = options.onMovement](MovementReport report) {
      llvm::erase_if(report.held,
                     [](const HeldValue &value) { return weights::isInPreparation(value.place); });
      if (llvm::none_of(report.places, weights::isInPreparation))
        tell(report);
    };
  pass->given = own;
  pm.addPass(std::move(pass));
}

} // namespace pleat
