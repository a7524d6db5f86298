// Upstream's conversion driver and whole transforms, each with its folding off.

#include "Upstream/List.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mlir/Transforms/Passes.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::upstream {

#define GEN_PASS_DEF_MERGEEQUALOPSPASS
#include "pleat/Passes.h.inc"

namespace {

struct PatternLog : RewriterBase::Listener {
  void notifyPatternEnd(const Pattern &pattern, LogicalResult status) override {
    if (succeeded(status))
      log(pattern);
  }
};

struct MergeEqualOpsPass : impl::MergeEqualOpsPassBase<MergeEqualOpsPass> {
  void runOnOperation() override { mergeEqualOps(getOperation()); }
};

void addConversion(Conversion use, const TypeConverter *converter, RewritePatternSet &patterns) {
  for (const auto &group : conversions())
    if (group.use == use)
      addLogged(patterns, group.name, [&] { group.add(patterns, converter); });
}

LogicalResult logIfDone(StringRef name, LogicalResult result) {
  if (succeeded(result))
    log(name);
  return result;
}

/// Upstream calls these pure, though they trap on a divisor of zero or read memory.
bool mayTrap(Operation *op) {
  APInt divisor;
  if (isa<arith::FloorDivSIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return !matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) || divisor.isZero() ||
           divisor.isAllOnes();
  return isa<tensor::ExtractOp>(op);
}

} // namespace

LogicalResult convert(ArrayRef<Operation *> roots, const ConversionTarget &target,
                      RewritePatternSet patterns, ConversionConfig config) {
  PatternLog listener;
  if (isLogging())
    config.listener = &listener;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(roots, target, std::move(patterns), config);
}

void addCallRetyping(const TypeConverter &converter, RewritePatternSet &patterns) {
  addConversion(Conversion::Calls, &converter, patterns);
}

void addLoopRetyping(const TypeConverter &converter, RewritePatternSet &patterns,
                     ConversionTarget &target) {
  addLogged(patterns, "retype-loops", [&] {
    scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns, target);
  });
}

void addBranchLowering(RewritePatternSet &patterns) {
  addConversion(Conversion::Branches, nullptr, patterns);
}

void addDeclarationLowering(const LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  addConversion(Conversion::Declarations, &converter, patterns);
}

void addLLVMLowering(const LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  addConversion(Conversion::LLVM, &converter, patterns);
}

void mergeEqualOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  bool changed = false;
  // An op inside `vector.mask` looks like the same op without a mask, unless it is marked.
  constexpr StringLiteral kMasked = "pleat.masked";
  root->walk([&](vector::MaskOp mask) {
    if (Operation *masked = mask.getMaskableOp())
      masked->setDiscardableAttr(kMasked, rewriter.getUnitAttr());
  });
  eliminateCommonSubExpressions(rewriter, dominance, root, &changed);
  root->walk([&](vector::MaskOp mask) {
    if (Operation *masked = mask.getMaskableOp())
      masked->removeDiscardableAttr(kMasked);
  });
  (void)logIfDone("merge-equal-ops", success(changed));
}

std::unique_ptr<Pass> createEraseUnusedSymbolsPass() { return createSymbolDCEPass(); }

void eraseUnreachableCode(Operation *root) {
  IRRewriter rewriter(root->getContext());
  (void)logIfDone("erase-unreachable-code", eraseUnreachableBlocks(rewriter, root->getRegions()));
}

void eraseDeadCode(Operation *root) {
  IRRewriter rewriter(root->getContext());
  (void)logIfDone("erase-dead-code", runRegionDCE(rewriter, root->getRegions()));
}

void hoistInvariants(LoopLikeOpInterface loop) {
  size_t moved = moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        auto check = [](Operation *inner) { return WalkResult(failure(mayTrap(inner))); };
        return isPure(op) && !op->walk(check).wasInterrupted();
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  (void)logIfDone("hoist-invariants", success(moved != 0));
}

LogicalResult nestBranches(Region &region) {
  IRRewriter rewriter(region.getContext());
  (void)logIfDone("erase-unreachable-code", eraseUnreachableBlocks(rewriter, region));
  ControlFlowToSCFTransformation lifting;
  DominanceInfo dominance;
  return logIfDone("nest-branches", transformCFGToSCF(region, lifting, dominance));
}

LogicalResult turnIntoParallel(Operation *forall) {
  IRRewriter rewriter(forall);
  return logIfDone("forall-to-parallel",
                   scf::forallToParallelLoop(rewriter, cast<scf::ForallOp>(forall)));
}

LogicalResult generalize(Operation *named) {
  IRRewriter rewriter(named);
  return logIfDone("generalize",
                   linalg::generalizeNamedOp(rewriter, cast<linalg::LinalgOp>(named)));
}

LogicalResult inlineCall(Operation *call, Operation *callee) {
  InlinerInterface inliner(call->getContext());
  InlinerConfig config;
  auto callable = cast<CallableOpInterface>(callee);
  if (failed(mlir::inlineCall(inliner, config.getCloneCallback(), cast<CallOpInterface>(call),
                              callable, callable.getCallableRegion())))
    return failure();
  call->erase();
  return logIfDone("inline-call", success());
}

LogicalResult lowerDeallocations(ModuleOp module) {
  SmallVector<Operation *> ops;
  bufferization::DeallocHelperMap helpers;
  module.walk([&](bufferization::DeallocOp op) { ops.push_back(op); });
  if (ops.empty())
    return success();
  if (llvm::any_of(ops, [](Operation *op) {
        return cast<bufferization::DeallocOp>(op).getMemrefs().size() > 1;
      })) {
    OpBuilder builder(module.getContext());
    SymbolTable symbols(module);
    helpers[module] =
        bufferization::buildDeallocationLibraryFunction(builder, module.getLoc(), symbols);
  }
  RewritePatternSet patterns(module.getContext());
  addLogged(patterns, "lower-deallocations",
            [&] { bufferization::populateBufferizationDeallocLoweringPattern(patterns, helpers); });
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isa<bufferization::DeallocOp>(op); });
  return convert(ops, target, std::move(patterns));
}

void unrollVectors(Operation *root,
                   function_ref<std::optional<SmallVector<int64_t>>(Operation *)> tileOf) {
  RewritePatternSet patterns(root->getContext());
  vector::populateVectorUnrollPatterns(patterns,
                                       vector::UnrollVectorOptions().setNativeShapeFn(tileOf));
  applyPatterns(root, std::move(patterns), [&](Operation *op) { return tileOf(op).has_value(); });
}

} // namespace pleat::upstream
