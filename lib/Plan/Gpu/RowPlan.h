// Reductions by row. A row is a point of the parallel loops, and a column is one of the reduction
// loops. The invocations of a row take its columns in turn, and then all of them have its result.
// Several such passes may follow each other in one launch: see Algorithms/SharedRows.h.

#ifndef PLEAT_LIB_PLAN_GPU_ROWPLAN_H
#define PLEAT_LIB_PLAN_GPU_ROWPLAN_H

#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

struct RowPass {
  MergingStage merging;
  Tiling columns;
  /// If so, the next pass finds this one's loads in registers.
  bool isUnrolled = false;
  /// Whether subgroups merge by their own instructions, before any round.
  bool usesSubgroups = false;
  /// Each gives every invocation the results of a few, in its registers. The tile has a row for
  /// each invocation, and a column for each lane.
  llvm::SmallVector<Conversion, 0> rounds;
};

struct RowPlan {
  Tiling rows;
  llvm::SmallVector<RowPass, 1> passes;
  /// The invocations of a row, and of a workgroup. Both are powers of two.
  int64_t perRow = 1, workgroup = 1;
  /// Whether neighbouring invocations take neighbouring columns, and not rows.
  bool neighboursShareRow = false;

  Index countInvocations(Program &program) const { return rows.countTiles(program) * perRow; }
  /// The iterations of all passes, in one invocation.
  Index countTrips(Program &program) const;
};

/// One of `passes` has accumulators. If there are several, each has a part of the plan.
RowPlan planRows(const Planner &planner, llvm::ArrayRef<MergingStage> passes);

/// For a stage alone, which may then sum by dot products.
RowPlan planReduction(const Planner &planner, Stage stage);

/// For a plan of one pass.
Cut planCut(const Planner &planner, const RowPlan &plan);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_ROWPLAN_H
