// Leaves only the linalg ops that are formulas, and resolves the sizes of tensors to those of the
// function's inputs.

#include "Formula/KernelOps.h"
#include "Fusion/Assertions.h"
#include "Fusion/Composites.h"
#include "Fusion/Passes.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_NORMALIZEPASS
#include "pleat/Passes.h.inc"

namespace {

/// Front ends spell a square as a power. The product is the correctly rounded result.
void simplifySquare(RewriterBase &rewriter, Operation *power) {
  APFloat real(0.0);
  APInt whole;
  Value exponent = power->getOperand(1);
  bool isTwo =
      (matchPattern(exponent, m_ConstantFloat(&real)) && real.isExactlyValue(2.0)) ||
      (matchPattern(exponent, m_ConstantInt(&whole)) && whole.getBitWidth() > 2 && whole == 2);
  if (!isTwo)
    return;
  rewriter.setInsertionPoint(power);
  rewriter.replaceOpWithNewOp<arith::MulFOp>(power, power->getOperand(0), power->getOperand(0));
}

/// Front ends ask for sizes in the body of a gather, which would then be no formula.
void hoistSizes(RewriterBase &rewriter, linalg::LinalgOp op) {
  rewriter.setInsertionPoint(op);
  for (auto dim : llvm::make_early_inc_range(op.getBlock()->getOps<tensor::DimOp>()))
    if (isSpeculatable(dim) && dim.getSource().getParentBlock() != op.getBlock())
      rewriter.replaceOpWithNewOp<tensor::DimOp>(dim, dim.getSource(), *dim.getConstantIndex());
}

void allowFusing(arith::ArithFastMathInterface op) {
  arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
  op->setAttr(op.getFastMathAttrName(),
              arith::FastMathFlagsAttr::get(
                  op.getContext(), (flags ? flags.getValue() : arith::FastMathFlags::none) |
                                       arith::FastMathFlags::contract));
}

class NormalizePass : public impl::NormalizePassBase<NormalizePass> {
public:
  explicit NormalizePass(bool strictFP) : strictFP(strictFP) {}

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    IRRewriter rewriter(&getContext());

    upstream::expand(function, upstream::Expansion::Winograd);
    // Front ends wrap the scalars of a body in tensors, and it would then be no formula.
    upstream::simplify(function, llvm::IsaPred<tensor::ExtractOp>);
    function.walk([&](Operation *op) { decomposeComposite(rewriter, op); });

    function.walk([&](Operation *op) {
      if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
        hoistSizes(rewriter, linalgOp);
        hoistAssertions(rewriter, linalgOp);
      } else if (isa<math::PowFOp, math::FPowIOp>(op)) {
        simplifySquare(rewriter, op);
      }
    });
    if (!strictFP)
      function.walk([&](Operation *op) {
        if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
          allowFusing(cast<arith::ArithFastMathInterface>(op));
      });

    upstream::simplify(function, llvm::IsaPred<tensor::DimOp>);
  }

private:
  bool strictFP;
};

} // namespace

std::unique_ptr<Pass> createNormalizePass(const CodegenOptions &options) {
  return std::make_unique<NormalizePass>(options.strictFP);
}

} // namespace pleat::schedule
