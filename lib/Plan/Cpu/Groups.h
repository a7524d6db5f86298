// Plans a program for a CPU: divides its stages into fusion groups, and gives each its plan.

#ifndef PLEAT_LIB_PLAN_CPU_GROUPS_H
#define PLEAT_LIB_PLAN_CPU_GROUPS_H

#include "Plan/Cpu/Kernel.h"

namespace pleat::schedule {

struct Group {
  llvm::ArrayRef<Stage> stages;
  /// One, unless an algorithm made several of the stages.
  std::vector<Kernel> kernels;
  /// The temporaries, but for those that shrink, that it is the first and the last to use.
  llvm::SmallVector<Buffer *> starting, ending;
  GroupReport report;
};

/// First brings the program's stages to their usual form. Fails on an illegal plan.
mlir::FailureOr<std::vector<Group>> planGroups(Planning planning);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_GROUPS_H
