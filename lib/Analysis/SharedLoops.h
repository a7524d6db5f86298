// Finds the outer loops that neighbouring stages can share. What one writes is then still in cache
// when the next reads it, and their temporaries shrink to one tile.

#ifndef PLEAT_LIB_ANALYSIS_SHAREDLOOPS_H
#define PLEAT_LIB_ANALYSIS_SHAREDLOOPS_H

#include "Analysis/Facts.h"

#include "llvm/ADT/MapVector.h"

namespace pleat::schedule {

/// What one point `p` of a shared loop stands for: `scale * p` plus each of `around`.
struct Coverage {
  int64_t scale = 1;
  Range around = {0, 0};

  int64_t sizeOf(int64_t points) const {
    return scale * (points - 1) + around.high - around.low + 1;
  }
};

/// The part of a buffer that one point of a shared loop touches.
struct Slice {
  unsigned dim;
  Coverage coverage;
};

/// A loop that all the stages have. It is that of the last stage.
struct Level {
  /// One of each for every stage.
  llvm::SmallVector<Var> vars;
  llvm::SmallVector<Coverage> coverages;
  llvm::MapVector<Buffer *, Slice> slices;
};

/// Outermost first. Any number of the first may be shared, if all but the last go a point at a
/// time.
using Levels = llvm::SmallVector<Level, 2>;

/// Loops along which the stages never look past their own slice.
Levels findSlices(Program &program, llvm::ArrayRef<StageFacts> stages);

/// Loops along which the last stage reads a sliding window of what the others make, such as the
/// rows of a padded image. What two tiles both need is computed for each, so only the last stage
/// may store to a buffer that is not local.
Levels findWindows(llvm::ArrayRef<StageFacts> stages, llvm::function_ref<bool(Buffer *)> isLocal);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_SHAREDLOOPS_H
