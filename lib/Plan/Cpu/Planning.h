// What the planners of a CPU share: a stage's surroundings, and how threads divide its work.

#ifndef PLEAT_LIB_PLAN_CPU_PLANNING_H
#define PLEAT_LIB_PLAN_CPU_PLANNING_H

#include "Formula/Stage.h"
#include "Plan/Choices.h"
#include "Target/Core.h"

namespace pleat::schedule {

/// How much longer memory takes for one core that also computes.
constexpr double kStreamingWait = 2;

/// Memory to bring into cache in step with some work.
struct Prefetch {
  Buffer *buffer;
  /// The first element, in terms of the loops around the work.
  Index address;
  /// Elements for each point of the work.
  double pace;
  /// What divides the pace, if that is known only at run time.
  Index rounds = 1;
};

struct Planning {
  Program &program;
  const CodegenOptions &options;
  PlanMemory &memory;
  /// False in work that threads share already.
  bool mayThread = false;
  /// Whether the program has so many constants that none stays in a cache from call to call.
  bool hasFarConstants = false;
  /// The positions of the tile, along the loops that the stage shares with others.
  llvm::ArrayRef<const Atom *> positions;
  /// The one that changes from each tile to the next, if any does.
  const Atom *fastest = nullptr;
  /// What the stage is to fetch for the next tile.
  llvm::ArrayRef<Prefetch> prefetches;
  /// The bytes that it and the stages beside it touch in one tile.
  double bytesInUse = 0;

  const Target &target() const { return options.target; }
  const Core &core() const { return *options.target.core; }
};

/// What threads are to share.
struct Workload {
  /// As known at run time. With too few, the work stays on one thread.
  Index cycles;
  /// More keep the threads level, and fewer repeat less of what each piece does first.
  int64_t piecesPerThread = 4;
  /// The most threads that it can keep busy.
  int64_t mostThreads = 1;
};

/// The `cycles` that were estimated for `loops`, for their sizes at run time.
Index scaleCycles(Program &program, double cycles, llvm::ArrayRef<Var> loops);

/// The most pieces that are worth handing out here.
int64_t countPieces(const Planning &planning, const Index &cycles);

/// Asks how work of so many `blocks` is gathered into pieces, given that threads are to share it.
Workload planWorkload(const Planning &planning, Choices &choices, const Index &cycles,
                      const Index &blocks, int64_t bestPieces);

/// What is left of `cycles` that threads share as `work` says, over machines of 1, 2 and 16 cores.
/// No plan depends on the real count, so no result does.
double shareCycles(const Planning &planning, double cycles, const Workload &work);

/// Whether `cycles` are so close to what the multipliers need for the sum of products `stage`, that
/// no other plan is worth a thought.
bool isNearPeak(const Planning &planning, const Stage &stage, double cycles);

/// Asks a question of yes or no.
bool pickFlag(Choices &choices, llvm::StringRef name, bool best);

/// Whether there is anything to fetch depends on more than the formula, so any plan may have this
/// setting.
bool pickPrefetch(Choices &choices, bool isPossible, bool best);

/// For a setting that a rule decides: `best` first, and then the others that are worth timing.
llvm::SmallVector<Candidate> preferring(int64_t best, llvm::ArrayRef<int64_t> others,
                                        Numbers legal);

/// The cycles that a byte takes to arrive, if it is one of so many that are in use.
double cyclesPerByte(const Target &target, double bytesInUse);

/// The same where it comes in separate runs of `run` bytes, each of which takes as long to start as
/// `runUp` bytes take to arrive.
double inRunsOf(const Target &target, double cyclesPerByte, double run, double runUp);

/// The bytes of a cache that each such run shuts others out of, where they lie `pitch` bytes apart.
double roomOfRun(const Target &target, double run, int64_t pitch);

/// Of those that sums read, which leaves out a table of embeddings.
double countConstantBytes(llvm::ArrayRef<Stage> stages);

/// Whether `var` may be short or long. The loops of a tile, which are mostly whole, have low
/// bounds.
inline bool isUnknown(Var var) {
  constexpr int64_t kLongestTile = 100;
  return !var->extent.getConstant() && var->extent.getRange().high > kLongestTile;
}

/// As `estimate`, but a product of unknown sizes is larger than each.
int64_t estimateStride(const Index &stride);

/// How many vectors of `vectorBits`, or of that many times `vscale`, the registers hold.
int64_t countVectors(const Target &target, bool isScalable);

/// Whether one instruction moves some lanes of a vector of `element`.
bool hasMasks(const Target &target, mlir::Type element);

/// A count as a term of a cost.
constexpr double real(int64_t count) { return static_cast<double>(count); }
inline double ceilDiv(int64_t count, int64_t step) {
  return real(llvm::divideCeilSigned(count, step));
}

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_PLANNING_H
