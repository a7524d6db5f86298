// An algorithm rewrites a stage into others that give the same results. Those are planned and
// emitted like any stages, and the planner takes the algorithm where they cost less.

#ifndef PLEAT_LIB_ALGORITHMS_ALGORITHMS_H
#define PLEAT_LIB_ALGORITHMS_ALGORITHMS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Gives the stages in order, or none where it does not apply. Each needs loops of its own.
using AlgorithmRewrite = std::vector<Stage>(Program &program, const Stage &stage,
                                            const CodegenOptions &options);

AlgorithmRewrite separateWindow, splitReduction, convolveInPairs, convolveInFours;

struct Algorithm {
  /// What plans call it.
  llvm::StringLiteral name;
  AlgorithmRewrite *rewrite;
  /// Whether it must see a stage before its contiguous loops are merged.
  bool needsWindows = false;
};

constexpr Algorithm kAlgorithms[] = {
    {"separable", separateWindow},
    {"split", splitReduction},
    {"winograd 2", convolveInPairs, true},
    {"winograd 4", convolveInFours, true},
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_ALGORITHMS_H
