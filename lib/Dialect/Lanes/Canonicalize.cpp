#include "Dialect/Lanes/Transforms.h"
#include "Upstream/Rewrite.h"

using namespace mlir;

namespace pleat::lanes {

void canonicalize(Operation *function) {
  upstream::eraseUnreachableCode(function);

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
