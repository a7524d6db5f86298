// Reduces a sliding window one direction at a time: first along each line of the source, and then
// over the lines of each window. A window of a x b points then costs a + b. A long window
// along one line is folded into such a square.

#include "Algorithms/Algorithms.h"

#include "Analysis/Reordering.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The `stride` for which `term` depends only on `stride * row + tap`, if windows overlap. Else 0.
int64_t findWindowStride(Program &program, const Node *term, Var row, Var tap) {
  if (!tap->extent.getConstant() || !row->extent.getConstant() || !term->dependsOn(tap))
    return 0;
  constexpr int64_t kLongestStride = 8;
  for (int64_t stride = 1; stride < std::min(tap->extent.getOffset(), kLongestStride + 1); ++stride)
    if (program.rewrite(term, {{{row, 0}, {tap, Index(row) * stride + tap}}}) == term)
      return stride;
  return 0;
}

/// Sums runs of about the root of the window's length at each place, and then every so many runs.
std::vector<Stage> foldWindow(Program &program, const Stage &stage, const Combiner &combiner) {
  constexpr int64_t kLeastTaps = 32;
  Var tap = stage.reduction.front();
  int64_t taps = tap->extent.getConstant().value_or(0);
  const Var *row = llvm::find_if(stage.parallel, [&](Var var) {
    return findWindowStride(program, combiner.term, var, tap) == 1;
  });
  if (taps < kLeastTaps || row == stage.parallel.end())
    return {};
  auto run = static_cast<int64_t>(std::sqrt(taps));
  const Accumulator &accumulator = stage.accumulators.front();
  std::vector<Stage> stages;
  // Adds a stage for the runs of `length` from `first` on, and loads that at `place`.
  auto sumRuns = [&](int64_t first, int64_t length, const Index &count, const Index &place) {
    Var start = program.makeLoop(count), within = program.makeLoop(length);
    Stage runs{stage.parallel, {within}, {}, {}, stage.reorderable, stage.ops};
    *llvm::find(runs.parallel, *row) = start;
    const Node *term =
        program.rewrite(combiner.term, {{{*row, start}, {tap, Index(within) + first}}});
    runs.accumulators = {{accumulator.self, program.constant(combiner.identity),
                          combine(program, accumulator, term)}};
    runs.stores = {{program.makeBuffer(term->type, extentsOf(runs.parallel)),
                    Indices(runs.parallel.begin(), runs.parallel.end()), accumulator.self}};
    stages.push_back(withOwnLoops(program, runs));
    return program.rewrite(program.load(runs.stores[0].buffer, runs.stores[0].indices),
                           {{{start, place}}});
  };
  Stage rest = stage;
  Var step = rest.reduction.front() = program.makeLoop(taps / run);
  rest.accumulators.front().update =
      combine(program, accumulator,
              sumRuns(0, run, (*row)->extent + (taps / run - 1) * run, Index(step) * run + *row));
  if (int64_t spare = taps % run)
    rest.stores = epilogueOf(program, stage,
                             combine(program, accumulator,
                                     sumRuns(taps - spare, spare, (*row)->extent, *row)))
                      .stores;
  stages.push_back(withOwnLoops(program, rest));
  return stages;
}

} // namespace

std::vector<Stage> separateWindow(Program &program, const Stage &stage,
                                  const CodegenOptions &options) {
  if (stage.reduction.empty() || stage.accumulators.size() != 1)
    return {};
  const Accumulator &accumulator = stage.accumulators.front();
  std::optional<Combiner> combiner = matchCombiner(stage, accumulator, options);
  if (!combiner)
    return {};
  if (stage.reduction.size() == 1)
    return foldWindow(program, stage, *combiner);
  Var tap = stage.reduction.front();
  for (Var row : stage.parallel) {
    int64_t stride = findWindowStride(program, combiner->term, row, tap);
    if (stride == 0)
      continue;
    // One line of the source for each value of `stride * row + tap`.
    Var line = program.makeLoop(program.max((row->extent - 1) * stride + tap->extent, 0));
    Stage lines = stage;
    *llvm::find(lines.parallel, row) = line;
    lines.reduction.erase(lines.reduction.begin());
    const Node *term = program.rewrite(combiner->term, {{{row, 0}, {tap, line}}});
    lines.accumulators = {{accumulator.self, program.constant(combiner->identity),
                           combine(program, accumulator, term)}};
    Buffer *buffer = program.makeBuffer(term->type, extentsOf(lines.parallel));
    lines.stores = {
        {buffer, Indices(lines.parallel.begin(), lines.parallel.end()), accumulator.self}};

    Stage rest = stage;
    rest.reduction = {tap};
    const Node *partial = program.rewrite(program.load(buffer, lines.stores[0].indices),
                                          {{{line, Index(row) * stride + tap}}});
    rest.accumulators.front().update = combine(program, accumulator, partial);
    return {withOwnLoops(program, lines), withOwnLoops(program, rest)};
  }
  return {};
}

} // namespace pleat::schedule
