// Reduces a sliding window one direction at a time: first along each line of the source, and then
// over the lines of each window. A window of a x b points then costs a + b.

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

} // namespace

std::vector<Stage> separateWindow(Program &program, const Stage &stage,
                                  const CodegenOptions &options) {
  if (stage.reduction.size() < 2 || stage.accumulators.size() != 1)
    return {};
  const Accumulator &accumulator = stage.accumulators.front();
  std::optional<Combiner> combiner = matchCombiner(stage, accumulator, options);
  if (!combiner)
    return {};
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
