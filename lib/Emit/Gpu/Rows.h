// Finds the stages that work on the same rows, as those of a softmax or a normalization do.

#ifndef PLEAT_LIB_EMIT_GPU_ROWS_H
#define PLEAT_LIB_EMIT_GPU_ROWS_H

#include "Emit/Gpu/Fold.h"

namespace pleat::schedule::grid {

/// Stages as sweeps of one team. What one of them stores for each column, the later ones compute
/// again, from loads that are still in registers or in cache.
struct RowBand {
  size_t stages = 0;
  llvm::SmallVector<Fold, 1> sweeps;
};

/// The longest band at the start of `stages`. It has none, or at least two.
RowBand findRowBand(Emitter &emitter, llvm::ArrayRef<Stage> stages);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_ROWS_H
