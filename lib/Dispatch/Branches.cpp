// SPIR-V and the host's steps have only loops and branches that nest.

#include "Dispatch/Steps.h"
#include "Support/FoldingBuilder.h"
#include "Support/ParallelLoops.h"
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

void lowerSwitch(scf::IndexSwitchOp op) {
  FoldingBuilder b(op);
  Value flag = flagOf(op);
  ValueRange results;
  Region *rest = nullptr;
  for (auto [number, region] : llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    if (rest)
      b.createBlock(rest);
    Value matches = b.is(flag, IntTest::eq, number);
    auto branch = scf::IfOp::create(b, op.getResultTypes(), matches,
                                    /*addThenBlock=*/false, /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    if (rest)
      scf::YieldOp::create(b, branch.getResults());
    else
      results = branch.getResults();
    rest = &branch.getElseRegion();
  }
  if (!rest)
    return spliceRegion(op, op.getDefaultRegion());
  rest->takeBody(op.getDefaultRegion());
  replaceOp(op, results);
}

} // namespace

LogicalResult nestBranches(func::FuncOp function) {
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
    if (isa<scf::ExecuteRegionOp, memref::AllocaScopeOp>(op))
      spliceRegion(op, op->getRegion(0));
    else if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      lowerSwitch(choice);
    else if (auto loop = dyn_cast<scf::ParallelOp>(op))
      makeSequential(loop);
  }
  return success();
}

} // namespace pleat::dispatch
