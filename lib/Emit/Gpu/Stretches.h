// Cuts a long reduction into stretches, to fill the device and to keep each invocation short.

#ifndef PLEAT_LIB_EMIT_GPU_STRETCHES_H
#define PLEAT_LIB_EMIT_GPU_STRETCHES_H

#include "Emit/Gpu/Fold.h"

namespace pleat::schedule::grid {

/// The steps of a reduction that one launch makes. By default, all of them.
struct Stretch {
  /// If set, `length` steps from `begin`. Each point of the parallel loop `part` takes the next.
  std::optional<Index> length;
  Index begin;
  Var part = nullptr;

  /// The first step at `point`, and the one after the last.
  std::pair<Index, Index> boundsAt(Emitter &emitter, const Point &point, const Index &steps) const;
};

/// A way to launch a reduction, in steps of its own choosing.
struct Reducer {
  Index steps;
  /// The steps that are worth a stretch, and the most that one may have.
  int64_t fewestSteps, mostSteps;
  /// The invocations of one stretch, and those that keep the device busy.
  Index invocations;
  int64_t busy;
  /// The fold differs from the one that was planned only in its start values, its stores and the
  /// loop over parts.
  llvm::function_ref<void(const Fold &, const Stretch &)> launch;
};

void launchInStretches(Emitter &emitter, const Fold &fold, const Reducer &reducer);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_STRETCHES_H
