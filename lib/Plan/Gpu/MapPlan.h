// Stages with no reduction.

#ifndef PLEAT_LIB_PLAN_GPU_MAPPLAN_H
#define PLEAT_LIB_PLAN_GPU_MAPPLAN_H

#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

struct MapPlan {
  Stage stage;
  Tiling tiling;
  int64_t workgroup = 1;
  /// The loads that go through shared memory. If there are any, a workgroup takes one square block
  /// of the tiling, and reads them with the block's loops swapped.
  Nodes transposed;
};

/// The elements that a square tile takes in shared memory. With a row one longer than the side, a
/// column lies in different banks.
constexpr int64_t paddedArea(int64_t side) { return side * (side + 1); }

MapPlan planMap(const Planner &planner, const Stage &stage);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_MAPPLAN_H
