#include "Fusion/Assertions.h"

#include "Formula/KernelOps.h"
#include "Support/Assertions.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The assertions of a body, and all that they need.
struct Checks {
  DenseSet<Operation *> ops;
  SetVector<OpOperand *> inputs;
  llvm::SmallBitVector loops;
};

/// Fails where a check reads a result, or another op's effects could be seen out of order.
std::optional<Checks> findChecks(linalg::LinalgOp op) {
  Checks checks{.loops = llvm::SmallBitVector(op.getNumLoops())};
  for (Operation &inner : llvm::reverse(*op.getBlock())) {
    if (isa<cf::AssertOp>(inner))
      checks.ops.insert(&inner);
    else if (!isMemoryEffectFree(&inner) || inner.getNumRegions() != 0)
      return std::nullopt;
    if (!checks.ops.contains(&inner))
      continue;
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      checks.loops.set(index.getDim());
    for (Value value : inner.getOperands()) {
      auto argument = dyn_cast<BlockArgument>(value);
      if (!argument)
        checks.ops.insert(value.getDefiningOp());
      else if (argument.getOwner() == op.getBlock())
        checks.inputs.insert(op.getMatchingOpOperand(argument));
    }
  }
  for (OpOperand *input : checks.inputs) {
    AffineMap map = op.getMatchingIndexingMap(input);
    if (op.isDpsInit(input) || map.getNumSymbols() != 0)
      return std::nullopt;
    for (unsigned loop : llvm::seq(op.getNumLoops()))
      if (map.isFunctionOfDim(loop))
        checks.loops.set(loop);
  }
  return checks;
}

void emitChecks(OpBuilder &builder, linalg::LinalgOp op, const Checks &checks, ValueRange point) {
  IRMapping mapping;
  for (OpOperand *input : checks.inputs) {
    Value element = input->get();
    if (!op.isScalar(input)) {
      AffineMap map = op.getMatchingIndexingMap(input);
      SmallVector<Value> indices;
      for (unsigned dim : llvm::seq(map.getNumResults()))
        indices.push_back(
            affine::AffineApplyOp::create(builder, op.getLoc(), map.getSubMap(dim), point));
      element = tensor::ExtractOp::create(builder, op.getLoc(), element, indices);
    }
    mapping.map(op.getMatchingBlockArgument(input), element);
  }
  for (Operation &inner : *op.getBlock()) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      mapping.map(index.getResult(), point[index.getDim()]);
    else if (checks.ops.contains(&inner))
      builder.clone(inner, mapping);
  }
}

/// Makes the protected assertions part of the values that they protect.
void foldIntoFormula(RewriterBase &rewriter, Block &body) {
  for (cf::AssertOp check : llvm::to_vector(body.getOps<cf::AssertOp>())) {
    // The choice follows at once, but for a constant.
    Operation *next = check->getNextNode();
    auto choice =
        dyn_cast<arith::SelectOp>(isa<arith::ConstantOp>(next) ? next->getNextNode() : next);
    if (!check->hasAttr(kProtectedTag) || !choice || choice.getCondition() != check.getArg())
      continue;
    rewriter.setInsertionPoint(choice);
    rewriter.replaceOpWithNewOp<kernel::CheckedOp>(choice, choice.getType(), check.getArg(),
                                                   choice.getTrueValue(), choice.getFalseValue(),
                                                   check.getMsg(), check.getLoc());
    rewriter.eraseOp(check);
  }
}

} // namespace

void hoistAssertions(RewriterBase &rewriter, linalg::LinalgOp op) {
  foldIntoFormula(rewriter, *op.getBlock());
  if (op.getBlock()->getOps<cf::AssertOp>().empty() || !op.hasPureTensorSemantics() ||
      !op.getShapesToLoopsMap())
    return;
  std::optional<Checks> checks = findChecks(op);
  if (!checks)
    return;
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0);
  Value one = arith::ConstantIndexOp::create(rewriter, loc, 1);
  // A loop that the checks do not depend on runs once, unless it is empty.
  SmallVector<Value> ends;
  for (auto [loop, size] : llvm::enumerate(foldedLoopSizes(rewriter, op))) {
    Value end = getValueOrCreateConstantIndexOp(rewriter, loc, size);
    ends.push_back(checks->loops.test(loop) ? end
                                            : folded<arith::MinSIOp>(rewriter, loc, end, one));
  }
  scf::buildLoopNest(
      rewriter, loc, SmallVector<Value>(ends.size(), zero), ends,
      SmallVector<Value>(ends.size(), one),
      [&](OpBuilder &inner, Location, ValueRange point) { emitChecks(inner, op, *checks, point); });
  for (cf::AssertOp check : llvm::make_early_inc_range(op.getBlock()->getOps<cf::AssertOp>()))
    rewriter.eraseOp(check);
}

void expandCheckedValues(Operation *root, bool canStop) {
  root->walk([&](kernel::CheckedOp op) {
    ImplicitLocOpBuilder b(op.getPlace(), op);
    Value holds = op.getHolds(), value = op.getValue();
    if (isa<VectorType>(holds.getType()))
      holds = vector::ReductionOp::create(b, vector::CombiningKind::AND, holds);
    cf::AssertOp::create(b, holds, op.getMessage())->setAttr(kProtectedTag, b.getUnitAttr());
    op.replaceAllUsesWith(
        canStop ? value : arith::SelectOp::create(b, op.getHolds(), value, op.getHarmless()));
    op.erase();
  });
}

} // namespace pleat::schedule
