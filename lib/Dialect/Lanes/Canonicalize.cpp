#include "Dialect/Lanes/Transforms.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::lanes {

void canonicalize(Operation *function) {
  // In unreachable code, a value may be defined by itself.
  IRRewriter rewriter(function->getContext());
  (void)eraseUnreachableBlocks(rewriter, function->getRegions());

  // Each step leaves fewer lanes to compute or less to move, and carries a map along a whole chain
  // in one sweep. So a few rounds settle; the bound only limits the time on contrived programs.
  constexpr int maxRounds = 32;
  separateFromMemory(function);
  compose(function, Notation::Views);
  bool changed = true;
  for (int round = 0; changed && round < maxRounds; ++round) {
    changed = false;
    for (auto step : {sinkRepeats, hoistSlices, foldIntoMemory, foldIntoDimensions, chooseFrames}) {
      if (step(function)) {
        compose(function, Notation::Views);
        changed = true;
      }
    }
  }
  compose(function, Notation::MostSpecificOps);
}

} // namespace pleat::lanes
