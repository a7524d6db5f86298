#include "Registers/Registers.h"

#include "Support/Steps.h"
#include "pleat/Dialect/Lanes/Passes.h"

#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat {
namespace {

void apply(Operation *root, function_ref<void(RewritePatternSet &)> populate) {
  RewritePatternSet patterns(root->getContext());
  populate(patterns);
  // An op that is left is reported by name when it fails to convert to LLVM.
  (void)applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
}

/// Compares 32-bit lanes, after clamping the bound so that truncation cannot change the mask.
LogicalResult lowerRowMask(CreateMaskOp mask, PatternRewriter &rewriter) {
  VectorType type = mask.getType();
  if (type.getRank() != 1)
    return failure();
  ImplicitLocOpBuilder b(mask.getLoc(), rewriter);
  int64_t lanes = type.getNumElements();
  Value bound = arith::MaxSIOp::create(b, mask.getOperand(0), arith::ConstantIndexOp::create(b, 0));
  bound = arith::MinSIOp::create(b, bound, arith::ConstantIndexOp::create(b, lanes));
  Value ramp = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq(static_cast<int32_t>(lanes)))));
  Value bounds = BroadcastOp::create(b, ramp.getType(),
                                     arith::IndexCastOp::create(b, b.getI32Type(), bound));
  rewriter.replaceOpWithNewOp<arith::CmpIOp>(mask, arith::CmpIPredicate::slt, ramp, bounds);
  return success();
}

LogicalResult legalize(ModuleOp module, const CodegenOptions &options) {
  apply(module, [&](RewritePatternSet &patterns) {
    populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
    populateReductionPatterns(patterns, options);
    populateMemoryPatterns(patterns);
    populateVectorScanLoweringPatterns(patterns);
    // For printing, and for transfers of memrefs of vectors.
    populateVectorToSCFConversionPatterns(patterns, VectorTransferToSCFOptions().enableFullUnroll());
  });
  apply(module, [](RewritePatternSet &patterns) {
    patterns.add(lowerRowMask, kBeforeUpstream);
    populateTransposePatterns(patterns);
    populateMemoryPatterns(patterns);
    populateVectorTransposeLoweringPatterns(patterns, VectorTransposeLowering::EltWise);
    populateVectorBitCastLoweringPatterns(patterns);
    populateVectorBroadcastLoweringPatterns(patterns);
    populateVectorOuterProductLoweringPatterns(patterns);
    populateVectorMaskOpLoweringPatterns(patterns);
    populateVectorShapeCastLoweringPatterns(patterns);
    populateVectorInterleaveLoweringPatterns(patterns);
    populateVectorShuffleLoweringPatterns(patterns);
    populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
    populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/false);
    populateVectorInsertExtractStridedSliceTransforms(patterns);
    populateVectorStepLoweringPatterns(patterns);
    populateVectorRankReducingFMAPattern(patterns);
    populateVectorGatherLoweringPatterns(patterns);
    populateVectorFromElementsUnrollPatterns(patterns);
    populateVectorToElementsUnrollPatterns(patterns);
  });
  widenNarrowAccesses(module);
  return success();
}

} // namespace

void buildRegistersPipeline(OpPassManager &pm, const CodegenOptions &options) {
  buildLanesToVectorPipeline(pm);
  addStep(pm, "legalize-vectors", [options](ModuleOp module) { return legalize(module, options); });
}

} // namespace pleat
