// Stages with no reduction.

#ifndef PLEAT_LIB_PLAN_GPU_MAPPLAN_H
#define PLEAT_LIB_PLAN_GPU_MAPPLAN_H

#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

struct MapPlan {
  Stage stage;
  Tiling tiling;
  int64_t workgroup = 1;
  /// If there are any, a workgroup takes one square block of the tiling, and reads these loads
  /// along its other side.
  Nodes transposed;
  Conversion transposition;
};

MapPlan planMap(const Planner &planner, const Stage &stage);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_MAPPLAN_H
