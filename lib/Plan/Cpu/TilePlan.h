// Chooses the register tile of a stage: which loop runs across the lanes, and which are unrolled.

#ifndef PLEAT_LIB_PLAN_CPU_TILEPLAN_H
#define PLEAT_LIB_PLAN_CPU_TILEPLAN_H

#include "Analysis/Reordering.h"
#include "Analysis/Shuffles.h"

namespace pleat::schedule {

struct TilePlan {
  /// Null for scalar code.
  Var lane = nullptr;
  int64_t lanes = 1;
  std::map<Var, int64_t> unroll;
  /// The loop along which some access is contiguous where the lanes are not.
  Var across = nullptr;
  /// `vscale` if the vectors are scalable: they then have that many times `lanes`.
  Index scale = 1;

  int64_t copiesOf(Var var) const { return unroll.contains(var) ? unroll.at(var) : 1; }
  bool isScalable() const { return scale != 1; }
  /// The points of `var` in one value, and in the whole tile.
  Index widthOf(Var var) const { return var == lane ? scale * lanes : 1; }
  Index spanOf(Var var) const { return widthOf(var) * copiesOf(var); }
  /// The least that `spanOf` can be.
  int64_t sizeOf(Var var) const { return spanOf(var).getRange().low; }
};

/// How many vectors of `vectorBits`, or of that many times `vscale`, the registers hold.
int64_t countVectors(const Target &target, bool isScalable);

TilePlan planTile(Program &program, const Stage &stage, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_TILEPLAN_H
