// Launches of workgroups, within the device's limits.

#ifndef PLEAT_LIB_EMIT_GPU_LAUNCH_H
#define PLEAT_LIB_EMIT_GPU_LAUNCH_H

#include "Emit/Emitter.h"

namespace pleat::schedule::grid {

/// Some drivers end an invocation's loops after 65,535 iterations in all, and others reset a device
/// that is busy for seconds. No kernel's loops run longer than this.
constexpr int64_t kMaxIterations = 32768;

/// What decisions assume of the device.
struct Limits {
  explicit Limits(const Emitter &emitter);

  /// The largest workgroup worth having. A power of two.
  int64_t workgroup;
  int64_t sharedBytes;
  /// The invocations that run in step, or a guess.
  int64_t subgroup;
  bool reducesSubgroups;
  /// The invocations that keep the arithmetic units busy, and those that keep memory busy.
  int64_t busyComputing, busyLoading;
};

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
void launchEach(Emitter &emitter, const Index &count, llvm::function_ref<void(const Index &)> body);

/// Rounds down. `dividend` is not negative, and `divisor` is positive wherever this runs.
Index divide(Emitter &emitter, const Index &dividend, const Index &divisor);

/// `number`, or the last below `count` if that is less. `count` is positive wherever this runs.
Index clampBelow(Emitter &emitter, const Index &number, const Index &count);

/// `index` as a value that is known to lie from 0 to `high`.
Index assumeWithin(Emitter &emitter, const Index &index, int64_t high);

/// Emits `then` where `guard` is at least zero, and else `otherwise`.
void choose(Emitter &emitter, const Index &guard, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_LAUNCH_H
