// Runs neighbouring stages under the same outer loops, so that what one writes is still in cache
// when the next reads it, and their temporaries shrink to one tile.

#ifndef PLEAT_LIB_EMIT_CPU_BANDS_H
#define PLEAT_LIB_EMIT_CPU_BANDS_H

#include "Emit/Emitter.h"

#include "llvm/ADT/MapVector.h"

namespace pleat::schedule {

/// What one point `p` of a shared loop stands for: `scale * p` plus each of `around`.
struct Reach {
  int64_t scale = 1;
  Range around = {0, 0};

  int64_t sizeOf(int64_t points) const {
    return scale * (points - 1) + around.high - around.low + 1;
  }
};

/// The part of a buffer that one point of a shared loop touches.
struct Slice {
  unsigned dim;
  Reach reach;
};

/// A loop that all stages of a band have. It is that of the last stage.
struct Level {
  /// One of each for every stage.
  llvm::SmallVector<Var> vars;
  llvm::SmallVector<Reach> reaches;
  llvm::MapVector<Buffer *, Slice> slices;
  int64_t step = 1;
};

using Levels = llvm::SmallVector<Level, 2>;

/// Loops along which the stages never look past their own slice: as few as bring a tile into cache.
/// None, if no number does.
Levels findSharedLoops(Emitter &emitter, llvm::ArrayRef<Stage> stages);

/// Loops along which the last stage reads a sliding window of what the others make, such as the
/// rows of a padded image. What two tiles both need is computed for each, so only the last stage
/// may store to a buffer that is not local.
Levels findWindows(Emitter &emitter, llvm::ArrayRef<Stage> stages,
                   llvm::function_ref<bool(Buffer *)> isLocal);

/// As `levelStep`, but prefers a step that divides the extent, and that leaves tiles for `parts`
/// threads while it is well above `least`.
int64_t chooseStep(const Index &extent, int64_t least, int64_t limit, int64_t unit, int64_t parts);

/// The cycles that `stages` take.
Index measureBand(Emitter &emitter, llvm::ArrayRef<Stage> stages);

/// `locals` are the temporaries that no stage outside the band uses.
void emitBand(Emitter &emitter, llvm::ArrayRef<Stage> stages, const Levels &levels,
              llvm::ArrayRef<Buffer *> locals, llvm::function_ref<void(const Stage &)> emitStage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_BANDS_H
