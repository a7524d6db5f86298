// Parallel loops, for the vectors that cannot pass between threads as they are.

#include "Registers/Steps.h"
#include "Registers/VectorBuilder.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::registers {

/// What threads share lies in a struct, which cannot hold a scalable vector.
static void shareThroughMemory(Operation *loop) {
  Region &body = loop->getRegion(0);
  for (Value value : findCaptured(body)) {
    if (!isScalable(value.getType()))
      continue;
    VectorBuilder b(&body.front().front());
    replaceAllUsesInRegionWith(value,
                               isConstant(value)
                                   ? b.clone(*value.getDefiningOp())->getResult(0)
                                   : b.readWhole(b.keepInMemory(value), value.getType()),
                               body);
  }
}

void serializeVectorReductions(ModuleOp module) {
  // A reduction takes one value, and not its lines or its buffer, so its loop runs in order.
  for (scf::ParallelOp loop : collect<scf::ParallelOp>(module))
    if (llvm::any_of(loop.getResultTypes(), isScalable) ||
        llvm::any_of(loop.getResultTypes(), isLarge))
      makeSequential(loop);
}

void shareScalableVectors(ModuleOp module) {
  for (Operation *op : collect<Operation *>(module))
    if (isa<scf::ParallelOp, scf::ForallOp>(op))
      shareThroughMemory(op);
}

} // namespace pleat::registers
