#include "Support/ParallelLoops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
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

Value countThreads(ImplicitLocOpBuilder &b, Value parts) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  std::string name = kThreadCountTag.str();
  Operation *symbol = nullptr;
  while ((symbol = module.lookupSymbol(name)) && !symbol->hasAttr(kThreadCountTag))
    name += "_";
  if (!symbol) {
    auto atTop = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), module.getBody());
    auto function =
        func::FuncOp::create(atTop, name, b.getFunctionType(parts.getType(), parts.getType()));
    function.setPrivate();
    function->setAttr(kThreadCountTag, b.getUnitAttr());
    atTop.setInsertionPointToStart(function.addEntryBlock());
    func::ReturnOp::create(atTop, function.getArgument(0));
  }
  return func::CallOp::create(b, name, parts.getType(), parts).getResult(0);
}

} // namespace pleat
