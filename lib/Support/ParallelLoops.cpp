#include "Support/ParallelLoops.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace pleat {

void makeSequential(scf::ParallelOp loop) {
  IRRewriter rewriter(loop);
  auto reduce = cast<scf::ReduceOp>(loop.getBody()->getTerminator());
  SmallVector<scf::ForOp> nest;
  SmallVector<Value> positions;
  ValueRange carried = loop.getInitVals();
  for (auto [lower, upper, step] :
       llvm::zip_equal(loop.getLowerBound(), loop.getUpperBound(), loop.getStep())) {
    auto forOp = scf::ForOp::create(rewriter, loop.getLoc(), lower, upper, step, carried,
                                    [](OpBuilder &, Location, Value, ValueRange) {});
    if (!nest.empty())
      scf::YieldOp::create(rewriter, loop.getLoc(), forOp.getResults());
    nest.push_back(forOp);
    positions.push_back(forOp.getInductionVar());
    carried = forOp.getRegionIterArgs();
    rewriter.setInsertionPointToStart(forOp.getBody());
  }
  rewriter.mergeBlocks(loop.getBody(), nest.back().getBody(), positions);
  SmallVector<Value> next;
  for (auto [region, sofar, term] :
       llvm::zip_equal(reduce.getReductions(), carried, reduce.getOperands())) {
    Operation *result = region.front().getTerminator();
    rewriter.inlineBlockBefore(&region.front(), reduce, {sofar, term});
    next.push_back(result->getOperand(0));
    rewriter.eraseOp(result);
  }
  rewriter.setInsertionPoint(reduce);
  rewriter.replaceOpWithNewOp<scf::YieldOp>(reduce, next);
  rewriter.replaceOp(loop, nest.front());
}

} // namespace pleat
