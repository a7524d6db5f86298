// Decides which neighbouring stages share outer loops, and the size of their tiles. Such stages are
// a band.

#ifndef PLEAT_LIB_PLAN_CPU_BANDS_H
#define PLEAT_LIB_PLAN_CPU_BANDS_H

#include "Analysis/Lifetimes.h"
#include "Analysis/SharedLoops.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

struct Band {
  llvm::ArrayRef<StageFacts> stages;
  /// All that may be shared. For each, the step that suits it as the innermost.
  Levels levels;
  llvm::SmallVector<int64_t, 2> steps;
  /// As few as bring a tile into cache.
  size_t bestLevels = 0;

  /// Whether the next level has an unknown extent, so that a tile of so many fits no cache for
  /// sure.
  bool leavesUnknown(size_t shared) const;
};

/// Divides stages into bands, of which some have one stage and share nothing.
std::vector<Band> findBands(const Planning &planning, llvm::ArrayRef<StageFacts> stages,
                            const Lifetimes &lifetimes);

llvm::ArrayRef<Stage> stagesOf(llvm::ArrayRef<StageFacts> facts);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_BANDS_H
