// Plans a scan. Its order is kept: the lanes take different rows, whose elements are transposed
// into them.

#ifndef PLEAT_LIB_PLAN_CPU_SCAN_H
#define PLEAT_LIB_PLAN_CPU_SCAN_H

#include "Formula/Scan.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

struct PlannedScan {
  Var laneLoop;
  /// So many vectors of so many rows go side by side, for `unroll` steps at a time.
  int64_t vectors, lanes, unroll;
  Workload work;
  double cycles;
};

/// The row loops that may run across the lanes, the best last. None if plain loops would do as
/// well.
llvm::SmallVector<Var> findScanLanes(Program &program, const Scan &scan);

PlannedScan planScan(const Planning &planning, const Scan &scan, Choices &choices);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_SCAN_H
