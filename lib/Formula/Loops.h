// Rewrites a stage's loops without changing what it computes, so that every spelling of a
// computation reaches the tiling decisions in the same form.

#ifndef PLEAT_LIB_FORMULA_LOOPS_H
#define PLEAT_LIB_FORMULA_LOOPS_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// A reduction over this many points is unrolled: a 3x3 window is.
constexpr int64_t kMaxUnrolledPoints = 9;

/// Whether the one store of `stage` is indexed by the stage's loops alone.
bool fillsBuffer(const Stage &stage);

/// A `stage` that fills its buffer, at the point that stores what `node` loads, if that is a plain
/// load from there.
std::optional<Stage> storingWhatIsLoaded(Program &program, const Stage &stage, const Node *node);

/// Splits loops until no address divides a loop variable, where that is possible.
Stage splitDividedLoops(Program &program, Stage stage);

/// Where a sum reads an outer dimension of a temporary by two loops, as grouped attention does the
/// heads, splits the loop that wrote it alike. The two stages can then share those loops.
void splitLikeReaders(Program &program);

/// Merges neighbouring loops that every access walks as one.
Stage mergeContiguousLoops(Program &program, Stage stage);

/// Makes one loop of `outer` and `inner`, whose extent must be constant. It takes `outer`'s place.
Stage mergeLoops(Program &program, const Stage &stage, Var &outer, Var inner);

/// Writes a reduction over a few points as one formula, in the same order. Constant weights become
/// numbers.
Stage unrollSmallReduction(Program &program, Stage stage);

/// Moves each such reduction that one other reads once into its reader, as one formula.
void fuseSmallReductions(Program &program);

/// The same stage with new loops, since a loop belongs to one stage.
Stage withOwnLoops(Program &program, Stage stage);

/// A rewrite that puts `values` in the place of the stage's accumulators.
Rewrite withAccumulators(const Stage &stage, llvm::ArrayRef<const Node *> values);

/// The stage's stores alone, given the final values of its accumulators.
Stage epilogueOf(Program &program, const Stage &stage, llvm::ArrayRef<const Node *> finals);

/// The largest step up to `limit`, in whole `unit`s, that divides `extent` into level blocks, the
/// same number for each thread.
int64_t levelStep(const Index &extent, int64_t limit, int64_t unit, int threads = 1);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_LOOPS_H
