// Rewrites of branches and loops.

#include "Upstream/Rules.h"
#include "Upstream/Sizes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat::upstream {
namespace {

void replaceByBlock(Operation *op, Block *block, ValueRange arguments, RewriterBase &rewriter) {
  Operation *yield = block->getTerminator();
  rewriter.inlineBlockBefore(block, op, arguments);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

SmallVector<Value> keepOthers(ValueRange values, const BitVector &dropped) {
  SmallVector<Value> kept;
  for (auto [slot, value] : llvm::enumerate(values))
    if (!dropped.test(slot))
      kept.push_back(value);
  return kept;
}

/// Remakes `op`, each of whose regions yields all its results, without those that are `dropped`.
void dropResults(Operation *op, ValueRange operands, const BitVector &dropped,
                 RewriterBase &rewriter) {
  OperationState state(op->getLoc(), op->getName(), operands, {}, op->getAttrs());
  SmallVector<Value> kept = keepOthers(op->getResults(), dropped);
  llvm::append_range(state.types, ValueRange(kept).getTypes());
  for (Region &region : op->getRegions()) {
    Operation *yield = region.front().getTerminator();
    rewriter.setInsertionPoint(yield);
    rewriter.replaceOpWithNewOp<scf::YieldOp>(yield, keepOthers(yield->getOperands(), dropped));
  }
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  rewriter.setInsertionPoint(op);
  rewriter.replaceAllUsesWith(kept, rewriter.create(state)->getResults());
  rewriter.eraseOp(op);
}

/// The carried values that reach a used result, or an op with effects.
BitVector findNeeded(scf::ForOp loop) {
  Block *body = loop.getBody();
  BitVector needed(loop.getNumResults());
  DenseSet<Operation *> live;
  SmallVector<Value> pending;
  auto keep = [&](Operation *op) {
    if (live.insert(op).second)
      op->walk([&](Operation *inner) { llvm::append_range(pending, inner->getOperands()); });
  };
  for (auto [result, argument] : llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs()))
    if (!result.use_empty())
      pending.push_back(argument);
  if (pending.size() == needed.size())
    return needed.set();
  for (Operation &op : body->without_terminator())
    if (!wouldOpBeTriviallyDead(&op))
      keep(&op);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (value.getParentBlock() != body || value == loop.getInductionVar())
      continue;
    if (Operation *op = value.getDefiningOp()) {
      keep(op);
    } else if (unsigned slot = cast<BlockArgument>(value).getArgNumber() - 1; !needed.test(slot)) {
      needed.set(slot);
      pending.push_back(loop.getYieldedValues()[slot]);
    }
  }
  return needed;
}

} // namespace

bool eraseTrueAssertion(cf::AssertOp op, RewriterBase &rewriter) {
  if (!matchPattern(op.getArg(), m_One()))
    return false;
  rewriter.eraseOp(op);
  return true;
}

bool takeKnownBranch(scf::IfOp op, RewriterBase &rewriter) {
  std::optional<int64_t> condition = getConstantIntValue(op.getCondition());
  if (!condition)
    return false;
  if (Block *taken = *condition ? op.thenBlock() : op.elseBlock())
    replaceByBlock(op, taken, {}, rewriter);
  else
    rewriter.eraseOp(op);
  return true;
}

bool pruneBranchResults(scf::IfOp op, RewriterBase &rewriter) {
  BitVector dropped(op.getNumResults());
  for (auto [number, result] : llvm::enumerate(op.getResults())) {
    if (Value same = op.thenYield().getOperand(number); same == op.elseYield().getOperand(number))
      rewriter.replaceAllUsesWith(result, same);
    dropped[number] = result.use_empty();
  }
  if (dropped.any())
    dropResults(op, op->getOperands(), dropped, rewriter);
  return dropped.any();
}

bool unwrapShortLoop(scf::ForOp op, RewriterBase &rewriter) {
  std::optional<uint64_t> trips = tripCount(op);
  if (trips == 0) {
    rewriter.replaceOp(op, op.getInitArgs());
  } else if (trips == 1) {
    SmallVector<Value> arguments{op.getLowerBound()};
    llvm::append_range(arguments, op.getInitArgs());
    replaceByBlock(op, op.getBody(), arguments, rewriter);
  }
  return trips && *trips <= 1;
}

bool pruneCarriedValues(scf::ForOp op, RewriterBase &rewriter) {
  for (auto [init, argument, next, result] : llvm::zip_equal(
           op.getInitArgs(), op.getRegionIterArgs(), op.getYieldedValues(), op.getResults())) {
    if (next == argument || next == init) {
      rewriter.replaceAllUsesWith(argument, init);
      rewriter.replaceAllUsesWith(result, init);
    }
  }
  BitVector dropped = findNeeded(op).flip();
  if (dropped.none())
    return false;
  // Whatever still uses a dropped value is dead, and goes next.
  for (unsigned slot : dropped.set_bits())
    rewriter.replaceAllUsesWith(op.getRegionIterArg(slot), op.getInitArgs()[slot]);
  SmallVector<Value> operands(op->getOperands().take_front(op.getNumControlOperands()));
  operands.append(keepOthers(op.getInitArgs(), dropped));
  op.getBody()->eraseArguments([&](BlockArgument argument) {
    return argument.getArgNumber() > 0 && dropped.test(argument.getArgNumber() - 1);
  });
  dropResults(op, operands, dropped, rewriter);
  return true;
}

} // namespace pleat::upstream
