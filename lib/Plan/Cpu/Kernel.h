// Plans a band: how many loops its stages share, their tile, their temporaries, and then each
// stage.

#ifndef PLEAT_LIB_PLAN_CPU_KERNEL_H
#define PLEAT_LIB_PLAN_CPU_KERNEL_H

#include "Plan/Cpu/Bands.h"
#include "Plan/Cpu/Methods.h"

namespace pleat::schedule {

/// Stages that run one after the other for each tile of `axes`. With no axes, there is one tile.
struct Kernel {
  llvm::SmallVector<Axis, 2> axes;
  /// The tile's number along each, in terms of which the stages are written. Null where it is 0.
  llvm::SmallVector<const Atom *, 2> positions;
  std::vector<PlannedStage> stages;
  /// The temporaries that no other kernel uses: those that shrink to one tile, and the others.
  llvm::SmallVector<Buffer *> shrunk, whole;
  /// What the stages with the numbers `pacers` fetch for the next tile.
  llvm::SmallVector<Prefetch, 0> prefetches;
  llvm::SmallVector<size_t, 2> pacers;
  Workload work;
  Condition condition;
  /// On one thread, and with several.
  double cycles = 0, threadedCycles = 0;
};

Kernel planKernel(const Planning &planning, const Band &band, llvm::ArrayRef<Buffer *> locals,
                  Choices &choices);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_KERNEL_H
