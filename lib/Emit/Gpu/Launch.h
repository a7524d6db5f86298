// Launches of workgroups, within the device's limits.

#ifndef PLEAT_LIB_EMIT_GPU_LAUNCH_H
#define PLEAT_LIB_EMIT_GPU_LAUNCH_H

#include "Emit/Emitter.h"

namespace pleat::schedule::grid {

/// The inside of a launch.
struct Workgroup {
  /// A new array in shared memory.
  Buffer *share(mlir::Type element, int64_t count) const;
  /// Every invocation must reach it.
  void barrier() const;

  Emitter &emitter;
  mlir::Operation *launch;
  int64_t size;
  Index number, invocation;
};

void launch(Emitter &emitter, const Index &workgroups, int64_t size,
            llvm::function_ref<void(const Workgroup &)> body);

/// Runs `body` for each number below `count`, in an invocation of its own.
void launchEach(Emitter &emitter, const Index &count, int64_t size,
                llvm::function_ref<void(const Index &)> body);

/// Rounds down. `dividend` is not negative, and `divisor` is positive wherever this runs.
Index divide(Emitter &emitter, const Index &dividend, const Index &divisor);

/// `number`, or the last below `count` if that is less. `count` is positive wherever this runs.
Index clampBelow(Emitter &emitter, const Index &number, const Index &count);

/// `index` as a value that is known to lie from 0 to `high`.
Index assumeWithin(Emitter &emitter, const Index &index, int64_t high);

/// Emits `then` where `guards` are all at least zero, and else `otherwise`.
void choose(Emitter &emitter, llvm::ArrayRef<Index> guards, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_LAUNCH_H
