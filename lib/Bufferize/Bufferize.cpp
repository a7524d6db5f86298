#include "Bufferize/Bufferize.h"

#include "ABI/Signature.h"
#include "Bufferize/Sharing.h"
#include "Bufferize/Steps.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"
#include "Upstream/Rewrite.h"
#include "Weights/Table.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {
namespace bufferize {

bool isKernel(Operation *op) { return op->getName().getDialectNamespace() == "kernel"; }

SmallVector<Operation *> outsideKernels(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op, const WalkStage &stage) {
    bool isDone = isKernel(op) || stage.isAfterAllRegions();
    if (isDone && op != root)
      ops.push_back(op);
    return isKernel(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return ops;
}

static LogicalResult run(ModuleOp module, const Target &target) {
  upstream::expand(module, upstream::Expansion::Reallocations);
  SymbolTable symbols(module);
  if (failed(reduceTensorOps(module)) || failed(separateBuffers(module, symbols)))
    return failure();
  SmallVector<std::pair<func::FuncOp, unsigned>> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function->hasAttr(kEntryTag) || function->hasAttr(kShapesTag) ||
        function->hasAttr(weights::kStepTag))
      entries.emplace_back(function, passOperandsInMemory(function, symbols));
  }
  freeForgottenBuffers(module, symbols);
  forwardDestinations(module);
  FailureOr<Sharing> sharing = decideSharing(module);
  if (failed(sharing))
    return failure();
  TensorBuffers buffers = rewriteToMemrefs(module, *sharing, target.cacheLineBytes);
  if (!target.device)
    recycleCarriedBuffers(buffers);
  for (auto [entry, results] : entries)
    computeIntoResults(entry, results);
  // The host of a device counts the references to its buffers.
  if (target.device)
    module.walk([](memref::DeallocOp op) { op.erase(); });
  // Only once equal subviews are one value do the copies between them vanish.
  upstream::mergeEqualOps(module);
  upstream::simplify(module);
  return success();
}

} // namespace bufferize

void buildBufferizePipeline(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "bufferize",
          [target = options.target](ModuleOp module) { return bufferize::run(module, target); });
  // The copies that were added will be vectorized too.
  if (!options.target.device)
    addStep(pm, "isolate-length-changes", isolateLengthChanges);
}

} // namespace pleat
