// What the planners of all launches share: the device's limits, and the cut of a long reduction.

#ifndef PLEAT_LIB_PLAN_GPU_PLANNER_H
#define PLEAT_LIB_PLAN_GPU_PLANNER_H

#include "Algorithms/Merging.h"
#include "Layout/ThreadLayout.h"
#include "Plan/Choices.h"

namespace pleat::schedule::grid {

/// Some drivers end an invocation's loops after 65,535 iterations in all, and others reset a device
/// that is busy for seconds. No kernel's loops run longer than this.
constexpr int64_t kMaxIterations = 32768;

/// What decisions assume of the device.
struct Limits {
  explicit Limits(const Target &target);

  /// The workgroup that suits `count` invocations that share nothing.
  int64_t workgroupFor(const Index &count) const;

  /// The cheapest way between two layouts of tiles of `elements`, in a workgroup of `size`, with no
  /// more shared memory for each than `mostElements`.
  Conversion planConversion(Place<> shape, const ThreadLayout &from, const ThreadLayout &to,
                            int64_t size, llvm::ArrayRef<mlir::Type> elements,
                            int64_t mostElements) const;

  /// The largest workgroup that is allowed, and the largest worth having. Powers of two.
  int64_t mostInvocations, workgroup;
  int64_t sharedBytes, bufferBytes;
  /// The invocations that run in step, or a guess.
  int64_t subgroup;
  bool reducesSubgroups, shufflesSubgroups;
  /// The invocations that keep the arithmetic units busy, and those that keep memory busy.
  int64_t busyComputing, busyLoading;
};

/// How a reduction of `steps` is cut into parts. If they can merge, they run side by side, to fill
/// the device. If not, they run in turn, to keep each invocation short.
struct Cut {
  Index steps;
  /// No part is longer, however many that makes.
  int64_t mostSteps;
  /// The most parts. Each takes `demand` of a `supply`, of invocations or of memory.
  int64_t parts = 1;
  Index demand;
  int64_t supply = kMaxIterations;
  /// A part's steps are a multiple of `unit`, and fewer than `fewestSteps` stay whole.
  int64_t unit = 1, fewestSteps = 0;
};

/// What a cut must know of a launch.
struct Uncut {
  Index steps;
  /// The steps that run at once, those that are worth a part, and the most that one may have.
  int64_t unit, worthSteps, mostSteps;
  /// The launch's invocations, and those that keep the device busy.
  Index invocations;
  int64_t busy;
};

/// The cost of a setting that is next to the one that a rule suggests: worth timing.
constexpr double kNextBest = 1.25;

struct Planner {
  /// The same planner, answered by `other`.
  Planner with(Choices &other) const { return {program, options, other}; }

  /// Of those from `least` to `most`, the nearer to `suggested` rank higher.
  int64_t pickPowerOfTwo(llvm::StringRef name, int64_t least, int64_t most,
                         int64_t suggested) const;
  bool pickFlag(llvm::StringRef name, bool suggested) const;
  Cut pickCut(const MergingStage &merging, const Uncut &launch) const;

  Program &program;
  const CodegenOptions &options;
  Choices &choices;
  Limits limits{options.target};
};

/// `suggested`, and the powers of two in `legal`, at a cost that grows with their distance from it.
llvm::SmallVector<Candidate> candidatesNear(int64_t suggested, Numbers legal);

int64_t roundUpToPowerOfTwo(int64_t count);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_PLANNER_H
