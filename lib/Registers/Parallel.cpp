// Parallel loops, for the vectors that cannot pass between threads as they are.

#include "Registers/Steps.h"
#include "Registers/VectorBuilder.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::registers {

/// A reduction takes one value, and not its lines or its buffer, so its loop runs in order.
static void serializeReduction(scf::ParallelOp loop) {
  if (llvm::none_of(loop.getResultTypes(), isScalable) &&
      llvm::none_of(loop.getResultTypes(), isLarge))
    return;
  OpBuilder builder(loop);
  scf::LoopNest nest = scf::buildLoopNest(
      builder, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      loop.getInitVals(),
      [&](OpBuilder &body, Location, ValueRange at, ValueRange sums) -> scf::ValueVector {
        return combineReductions(body, loop, sums, cloneParallelBody(body, loop, at));
      });
  replaceOp(loop, nest.results);
}

/// What threads share lies in a struct, which cannot hold a scalable vector.
static void shareThroughMemory(Operation *loop) {
  Region &body = loop->getRegion(0);
  SetVector<Value> shared;
  getUsedValuesDefinedAbove(body, shared);
  for (Value value : shared) {
    if (!isScalable(value.getType()))
      continue;
    VectorBuilder b(&body.front().front());
    replaceAllUsesInRegionWith(value,
                               matchPattern(value, m_Constant())
                                   ? b.clone(*value.getDefiningOp())->getResult(0)
                                   : b.readWhole(b.keepInMemory(value), value.getType()),
                               body);
  }
}

void serializeVectorReductions(ModuleOp module) {
  llvm::for_each(collect<scf::ParallelOp>(module), serializeReduction);
}

void shareScalableVectors(ModuleOp module) {
  for (Operation *op : collect<Operation *>(module))
    if (isa<scf::ParallelOp, scf::ForallOp>(op))
      shareThroughMemory(op);
}

} // namespace pleat::registers
