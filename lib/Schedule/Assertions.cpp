#include "Schedule/Assertions.h"

#include "Upstream/Fold.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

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

/// The corner of the loops, from the origin to `last`, that `index` rises or falls towards.
SmallVector<OpFoldResult> findCorner(AffineExpr index, ArrayRef<OpFoldResult> last, bool rises) {
  constexpr int64_t kFar = 1 << 20;
  Builder builder(index.getContext());
  SmallVector<AffineExpr> origin(last.size(), builder.getAffineConstantExpr(0));
  SmallVector<OpFoldResult> corner;
  for (auto [loop, end] : llvm::enumerate(last)) {
    SmallVector<AffineExpr> far = origin;
    far[loop] = builder.getAffineConstantExpr(kFar);
    auto rise = dyn_cast<AffineConstantExpr>(index.replaceDims(far) - index.replaceDims(origin));
    bool falls = rise && rise.getValue() < 0;
    corner.push_back(falls != rises ? end : builder.getIndexAttr(0));
  }
  return corner;
}

void assertAgreement(OpBuilder &builder, Operation *op, size_t operand, size_t dim, Value agrees) {
  if (!matchPattern(agrees, m_One()))
    cf::AssertOp::create(
        builder, op->getLoc(), agrees,
        llvm::formatv("dimension {0} of operand {1} of {2} does not match the other operands", dim,
                      operand, op->getName().getStringRef())
            .str());
}

} // namespace

void hoistAssertions(RewriterBase &rewriter, linalg::LinalgOp op) {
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

// Sizes that disagree would send the loops outside an operand. A memref may be larger than its
// loops need, as upstream's lowering allows.
void assertSizesAgree(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (!op.hasDynamicShape() || !op.getShapesToLoopsMap())
    return;
  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> extents = foldedLoopSizes(rewriter, op), lastPoint;
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0), isEmpty;
  for (OpFoldResult extent : extents)
    lastPoint.push_back(foldedAffine(rewriter, loc, rewriter.getAffineDimExpr(0) - 1, extent));
  auto compare = [&](arith::CmpIPredicate predicate, OpFoldResult left, Value right) {
    return folded<arith::CmpIOp>(rewriter, loc, predicate,
                                 getValueOrCreateConstantIndexOp(rewriter, loc, left), right);
  };

  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (map.getNumSymbols() != 0)
        break;
      Value size = foldedSize(rewriter, loc, operand.get(), static_cast<int64_t>(dim));
      Value agrees;
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        agrees = compare(op.hasPureBufferSemantics() ? arith::CmpIPredicate::sle
                                                     : arith::CmpIPredicate::eq,
                         extents[loop.getPosition()], size);
      } else {
        if (!isEmpty) {
          isEmpty = arith::ConstantIntOp::create(rewriter, loc, 0, 1);
          for (OpFoldResult extent : extents)
            isEmpty = folded<arith::OrIOp>(
                rewriter, loc, compare(arith::CmpIPredicate::eq, extent, zero), isEmpty);
        }
        auto extreme = [&](bool isHighest) {
          return foldedAffine(rewriter, loc, expr, findCorner(expr, lastPoint, isHighest));
        };
        Value endFits = compare(arith::CmpIPredicate::slt, extreme(true), size);
        Value fits = folded<arith::AndIOp>(
            rewriter, loc, endFits, compare(arith::CmpIPredicate::sge, extreme(false), zero));
        agrees = folded<arith::OrIOp>(rewriter, loc, fits, isEmpty);
      }
      assertAgreement(rewriter, op, operand.getOperandNumber(), dim, agrees);
    }
  }
}

void assertSizesAgree(tensor::ConcatOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  for (auto [number, input] : llvm::drop_begin(llvm::enumerate(op.getInputs()))) {
    for (int64_t dim : llvm::seq(op.getRank())) {
      if (std::cmp_equal(dim, op.getDim()))
        continue;
      Value first = folded<tensor::DimOp>(builder, op.getInputs().front(), dim);
      Value agrees = folded<arith::CmpIOp>(builder, arith::CmpIPredicate::eq, first,
                                           folded<tensor::DimOp>(builder, input, dim));
      assertAgreement(builder, op, number, dim, agrees);
    }
  }
}

} // namespace pleat::schedule
