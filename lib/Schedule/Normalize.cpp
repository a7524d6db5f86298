// Leaves only the linalg ops that are formulas, and resolves the sizes of tensors to those of the
// function's inputs.

#include "Schedule/Composites.h"
#include "Schedule/InternalPasses.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Sizes that disagree would send the loops outside an operand. A memref may be larger than its
/// loops need, as upstream's lowering allows.
void assertSizesAgree(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (!op.hasDynamicShape() || !op.getShapesToLoopsMap())
    return;
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> extents, lastPoint;
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0), isEmpty;
  for (mlir::Range loop : op.createLoopRanges(rewriter, loc)) {
    extents.push_back(loop.size);
    lastPoint.push_back(affine::makeComposedFoldedAffineApply(
        rewriter, loc, rewriter.getAffineDimExpr(0) - 1, loop.size));
  }
  auto compare = [&](arith::CmpIPredicate predicate, OpFoldResult left, Value right) {
    return rewriter.createOrFold<arith::CmpIOp>(
        loc, predicate, getValueOrCreateConstantIndexOp(rewriter, loc, left), right);
  };

  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (map.getNumSymbols() != 0)
        break;
      Value size =
          linalg::createOrFoldDimOp(rewriter, loc, operand.get(), static_cast<int64_t>(dim));
      Value agrees;
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        agrees = compare(op.hasPureBufferSemantics() ? arith::CmpIPredicate::sle
                                                     : arith::CmpIPredicate::eq,
                         extents[loop.getPosition()], size);
      } else {
        if (!isEmpty) {
          isEmpty = arith::ConstantIntOp::create(rewriter, loc, 0, 1);
          for (OpFoldResult extent : extents)
            isEmpty = rewriter.createOrFold<arith::OrIOp>(
                loc, compare(arith::CmpIPredicate::eq, extent, zero), isEmpty);
        }
        OpFoldResult last =
            affine::makeComposedFoldedAffineApply(rewriter, loc, map.getSubMap(dim), lastPoint);
        agrees = rewriter.createOrFold<arith::OrIOp>(
            loc, compare(arith::CmpIPredicate::slt, last, size), isEmpty);
      }
      if (!matchPattern(agrees, m_One()))
        cf::AssertOp::create(rewriter, loc, agrees,
                             llvm::formatv("dimension {0} of operand {1} of {2} does not match the "
                                           "other operands",
                                           dim, operand.getOperandNumber(),
                                           op->getName().getStringRef())
                                 .str());
    }
  }
}

/// Front ends spell a square as a power. The product is the correctly rounded result.
void simplifySquare(RewriterBase &rewriter, Operation *power) {
  APFloat real(0.0);
  APInt whole;
  if (!(matchPattern(power->getOperand(1), m_ConstantFloat(&real)) && real.isExactlyValue(2.0)) &&
      !(matchPattern(power->getOperand(1), m_ConstantInt(&whole)) && whole.getBitWidth() > 2 &&
        whole == 2))
    return;
  rewriter.setInsertionPoint(power);
  rewriter.replaceOpWithNewOp<arith::MulFOp>(power, power->getOperand(0), power->getOperand(0));
}

void allowFusing(arith::ArithFastMathInterface op) {
  arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
  op->setAttr(op.getFastMathAttrName(),
              arith::FastMathFlagsAttr::get(
                  op.getContext(), (flags ? flags.getValue() : arith::FastMathFlags::none) |
                                       arith::FastMathFlags::contract));
}

/// Applies `patterns` to the ops of the given kinds and to what they become. Nothing else is
/// folded, since upstream's vector folders crash on some valid programs.
template <typename... Ops>
void applyTo(func::FuncOp function, RewritePatternSet patterns) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<Ops...>(op))
      ops.push_back(op);
  });
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps).setScope(&function.getBody());
  if (!ops.empty())
    (void)applyOpPatternsGreedily(ops, std::move(patterns), config);
}

class NormalizePass : public PassWrapper<NormalizePass, OperationPass<func::FuncOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NormalizePass)

  explicit NormalizePass(bool strictFP) : strictFP(strictFP) {}

  StringRef getName() const override { return "Normalize"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect,
                    linalg::LinalgDialect, math::MathDialect, memref::MemRefDialect,
                    scf::SCFDialect, tensor::TensorDialect>();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    MLIRContext *context = &getContext();
    IRRewriter rewriter(context);

    RewritePatternSet winograd(context);
    linalg::populateDecomposeWinogradOpsPatterns(winograd);
    applyTo<linalg::WinogradFilterTransformOp, linalg::WinogradInputTransformOp,
            linalg::WinogradOutputTransformOp>(function, std::move(winograd));
    function.walk([&](Operation *op) { decomposeComposite(rewriter, op); });

    function.walk([&](Operation *op) {
      if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
        assertSizesAgree(rewriter, linalgOp);
      else if (isa<math::PowFOp, math::FPowIOp>(op))
        simplifySquare(rewriter, op);
    });
    if (!strictFP)
      function.walk([&](Operation *op) {
        if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
          allowFusing(cast<arith::ArithFastMathInterface>(op));
      });

    RewritePatternSet sizes(context);
    memref::populateResolveRankedShapedTypeResultDimsPatterns(sizes);
    memref::populateResolveShapedTypeResultDimsPatterns(sizes);
    tensor::DimOp::getCanonicalizationPatterns(sizes, context);
    applyTo<tensor::DimOp>(function, std::move(sizes));
  }

private:
  bool strictFP;
};

} // namespace

std::unique_ptr<Pass> createNormalizePass(const CodegenOptions &options) {
  return std::make_unique<NormalizePass>(options.strictFP);
}

} // namespace pleat::schedule
