// SPIR-V and the host's steps have only loops and branches that nest.

#include "Dispatch/Steps.h"
#include "Support/ParallelLoops.h"
#include "Support/Regions.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// A `cf.switch` arrives with its flag cast to an index, which in a kernel has too few bits.
Value flagOf(scf::IndexSwitchOp op) {
  auto cast = op.getArg().getDefiningOp<arith::IndexCastUIOp>();
  unsigned width = cast ? cast.getIn().getType().getIntOrFloatBitWidth() : 0;
  auto fits = [&](int64_t number) { return llvm::isUIntN(width, number); };
  return cast && width <= 64 && llvm::all_of(op.getCases(), fits) ? cast.getIn() : op.getArg();
}

void lowerSwitch(RewriterBase &rewriter, scf::IndexSwitchOp op) {
  Value flag = flagOf(op);
  ValueRange results;
  Region *rest = nullptr;
  for (auto [number, region] : llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    if (rest)
      rewriter.createBlock(rest);
    Value wanted = arith::ConstantOp::create(rewriter, op.getLoc(),
                                             rewriter.getIntegerAttr(flag.getType(), number));
    Value matches =
        arith::CmpIOp::create(rewriter, op.getLoc(), arith::CmpIPredicate::eq, flag, wanted);
    auto branch = scf::IfOp::create(rewriter, op.getLoc(), op.getResultTypes(), matches,
                                    /*addThenBlock=*/false, /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    if (rest)
      scf::YieldOp::create(rewriter, op.getLoc(), branch.getResults());
    else
      results = branch.getResults();
    rest = &branch.getElseRegion();
  }
  if (!rest)
    return spliceRegion(op, op.getDefaultRegion());
  rest->takeBody(op.getDefaultRegion());
  rewriter.replaceOp(op, results);
}

} // namespace

LogicalResult nestBranches(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  upstream::eraseUnreachableCode(function);
  for (Operation *op : collect<Operation *>(function)) {
    for (Region &region : op->getRegions()) {
      if (region.empty() || region.hasOneBlock())
        continue;
      if (failed(upstream::nestBranches(region)) || !region.hasOneBlock())
        return refuse(op) << "run these branches";
      // Its terminators are gone, so the list is stale.
      return nestBranches(function);
    }
  }
  for (Operation *op : collect<Operation *>(function)) {
    rewriter.setInsertionPoint(op);
    if (isa<scf::ExecuteRegionOp, memref::AllocaScopeOp>(op))
      spliceRegion(op, op->getRegion(0));
    else if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      lowerSwitch(rewriter, choice);
    else if (auto loop = dyn_cast<scf::ParallelOp>(op))
      makeSequential(loop);
  }
  return success();
}

} // namespace pleat::dispatch
