// Reductions by row. A row is a point of the parallel loops, and a team of invocations sweeps its
// columns, the points of the reduction loops. After a sweep, every member has the row's result.
//
// Several sweeps may follow each other in one launch. One with no accumulators stores an element
// for each column.

#ifndef PLEAT_LIB_EMIT_GPU_TEAMS_H
#define PLEAT_LIB_EMIT_GPU_TEAMS_H

#include "Emit/Gpu/Launch.h"
#include "Emit/Gpu/Stretches.h"
#include "Emit/Gpu/Tiling.h"

namespace pleat::schedule::grid {

struct TeamPlan {
  Tiling rows;
  /// For each sweep.
  llvm::SmallVector<Tiling, 1> columns;
  /// The invocations of a team, and of a workgroup. Both are powers of two.
  int64_t members = 1, invocations = 1;
  /// Whether neighbouring invocations are of one team. Otherwise they take neighbouring rows.
  bool membersAreNeighbours = false;
};

/// The sweeps have the same parallel loops, and one of them has accumulators.
TeamPlan planTeams(Emitter &emitter, llvm::ArrayRef<Fold> sweeps);

/// A sweep gets the result of an earlier one by a load with the indices of its store, unless it has
/// one for each column. Stores to a buffer with no memory are left out.
void launchTeams(Emitter &emitter, llvm::ArrayRef<Fold> sweeps, TeamPlan plan,
                 const Stretch &stretch = {});

/// Launches one reduction, however long.
void launchReduction(Emitter &emitter, const Fold &fold);

/// Merges `state`, the accumulators of one or more rows, across each team.
Values mergeAcrossTeam(const Workgroup &group, const TeamPlan &plan, const Fold &fold,
                       Values state);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_TEAMS_H
