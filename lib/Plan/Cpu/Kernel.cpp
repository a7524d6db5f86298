#include "Plan/Cpu/Kernel.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/Layouts.h"
#include "Plan/Cpu/Prefetching.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

class KernelPlanner {
public:
  KernelPlanner(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals)
      : planning(planning), program(planning.program), band(band), locals(locals) {}

  Kernel plan(Choices &choices);

private:
  void chooseTile(Choices &choices);
  void chooseLayout(Stage &stage, Buffer &result, Choices &choices);
  void placeTemporaries(Stage &stage, Choices &choices);
  Stage confineToTile(Stage stage, size_t number);
  void choosePrefetches(Choices &choices);
  void addStage(const Planning &inside, size_t number, Choices &choices);

  const Planning &planning;
  Program &program;
  const Band &band;
  ArrayRef<Buffer *> locals;
  ArrayRef<Level> levels;
  SmallVector<Span> spans;
  Index tiles = 1;
  /// Each local temporary is planned as a copy, so that planning changes nothing.
  Rewrite toCopies;
  Kernel kernel;
};

void KernelPlanner::chooseTile(Choices &choices) {
  SmallVector<Candidate> depths{{"none", 1.5}};
  for (auto [number, level] : llvm::enumerate(band.levels))
    depths.push_back({level.vars.back()->name, number + 1 == band.bestLevels ? 1 : 1.5});
  levels = ArrayRef(band.levels).take_front(choices.pick("share", depths));
  if (levels.empty())
    return;
  int64_t best = band.steps[levels.size() - 1];
  Numbers legal{.most = std::clamp<int64_t>(levels.back().vars.back()->extent.getRange().high, 1,
                                            std::max<int64_t>(best, 1 << 16))};
  int64_t step =
      choices.pickNumber("step", legal, preferring(best, {2 * best, best / 2, 4 * best}, legal));
  for (const Level &level : levels) {
    Axis &axis = kernel.axes.emplace_back(
        Axis{level.vars.back()->extent, &level == &levels.back() ? step : 1});
    Index count = program.ceilDiv(axis.extent, axis.step.getOffset());
    const Atom *position =
        count == 1 ? nullptr
                   : program.makeUnknown({0, std::max<int64_t>((count - 1).getRange().high, 0)});
    kernel.positions.push_back(position);
    spans.push_back(program.spanAt(position ? program.multiply(position, axis.step) : 0, axis));
    tiles = program.multiply(tiles, count);
  }
}

void KernelPlanner::chooseLayout(Stage &stage, Buffer &result, Choices &choices) {
  const Store &store = stage.stores.front();
  SmallVector<Var> loops;
  SmallVector<Candidate> candidates;
  for (Var var : stage.parallel) {
    const Index *index = llvm::find(store.indices, Index(var));
    if (index == store.indices.end() ||
        llvm::any_of(levels.drop_back(!levels.empty()),
                     [&](const Level &level) { return llvm::is_contained(level.vars, var); }))
      continue;
    loops.push_back(var);
    candidates.push_back({var->name, result.strides[index - store.indices.begin()] == 1 ? 1 : 2.0});
  }
  const Candidate *now =
      llvm::find_if(candidates, [](const Candidate &each) { return each.cost == 1; });
  if (now == candidates.end())
    return;
  if (size_t chosen = choices.pick("layout", candidates); &candidates[chosen] != now)
    placeInnermost(program, stage, result, loops[chosen]);
}

/// Copies and shrinks the local temporaries that `stage` is the first to use.
void KernelPlanner::placeTemporaries(Stage &stage, Choices &choices) {
  for (const Access &access : accessesOf(stage)) {
    if (!llvm::is_contained(locals, access.buffer) || toCopies.buffers.contains(access.buffer))
      continue;
    Buffer *copy = toCopies.buffers[access.buffer] = program.makeBuffer(access.buffer->element, {});
    *copy = *access.buffer;
    if (!access.load && stage.stores.size() == 1 && band.stages.size() > 1)
      chooseLayout(stage, *copy, choices);
    bool shrinks = !levels.empty() && levels.front().slices.contains(access.buffer);
    (shrinks ? kernel.shrunk : kernel.whole).push_back(copy);
    if (!shrinks)
      continue;
    Indices origin(copy->shape.size());
    for (auto [level, axis, span] : llvm::zip_equal(levels, kernel.axes, spans)) {
      auto [dim, coverage] = level.slices.lookup(access.buffer);
      // Two levels that slice one dimension nest, and the inner one decides the size.
      copy->shape[dim] = coverage.sizeOf(axis.step.getOffset());
      origin[dim] = origin[dim] - span.origin * coverage.scale - coverage.around.low;
    }
    program.setDenseStrides(*copy);
    copy->offset = program.addressOf(*copy, origin);
  }
}

Stage KernelPlanner::confineToTile(Stage stage, size_t number) {
  for (auto [level, axis, span] : llvm::zip_equal(levels, kernel.axes, spans)) {
    Var var = level.vars[number];
    const Coverage &coverage = level.coverages[number];
    Index begin = span.origin * coverage.scale + coverage.around.low;
    Index size = (span.size - 1) * coverage.scale + coverage.sizeOf(1);
    if (coverage.scale != 1 || coverage.sizeOf(1) != 1 || coverage.around.low != 0 ||
        var->extent != axis.extent) {
      Index end = program.min(begin + size, var->extent);
      begin = program.max(begin, 0);
      size = program.max(program.min(end - begin, coverage.sizeOf(axis.step.getOffset())), 0);
    }
    stage = program.confine(stage, var, begin, size);
  }
  return stage;
}

/// The costliest stage fetches what the next tile touches.
void KernelPlanner::choosePrefetches(Choices &choices) {
  // Cheaper arithmetic hides no wait for memory.
  constexpr int kLeastPacingCost = 20;
  const StageFacts *heaviest = llvm::max_element(band.stages, [&](const StageFacts &a,
                                                                  const StageFacts &b) {
    return estimateCycles(a.stage, planning.target()) < estimateCycles(b.stage, planning.target());
  });
  // A product does its own prefetching.
  if (heaviest->isWideProduct() || !kernel.positions.back())
    return;
  int64_t work = estimatePoints(llvm::to_vector(llvm::concat<const Var>(
                     heaviest->stage.parallel, heaviest->stage.reduction))) /
                 estimate(tiles);
  SmallVector<Prefetch, 0> found;
  for (auto [number, facts] : llvm::enumerate(band.stages)) {
    Blocks blocks{levels.back().vars[number],
                  kernel.axes.back().step.getOffset() * levels.back().coverages[number].scale,
                  {},
                  std::max<int64_t>(work, 1)};
    Substitution origin;
    for (auto [level, span] : llvm::zip_equal(levels, spans))
      origin[blocks.outer.emplace_back(level.vars[number])] =
          span.origin * level.coverages[number].scale;
    findNextBlock(planning,
                  llvm::filter_to_vector(
                      facts.accesses,
                      [&](const Access &each) { return !llvm::is_contained(locals, each.buffer); }),
                  blocks, found);
    for (Prefetch &each : found)
      each.address = program.substitute(each.address, origin);
  }
  if (!found.empty() &&
      pickFlag(choices, "prefetch",
               needsPrefetch(planning) && costOf(heaviest->stage.getRoots()) >= kLeastPacingCost)) {
    kernel.prefetches = found;
    kernel.pacer = heaviest - band.stages.begin();
  }
}

void KernelPlanner::addStage(const Planning &inside, size_t number, Choices &choices) {
  const StageFacts &facts = band.stages[number];
  Stage stage = facts.stage;
  placeTemporaries(stage, choices);
  stage = mergeContiguousLoops(program, confineToTile(program.rewrite(stage, toCopies), number));
  if (stage.isEmpty()) {
    kernel.stages.emplace_back(Nest{stage});
    return;
  }
  // The factors of a tile are other formulas than those of the whole.
  kernel.stages.push_back(planStage(
      inside, stage, facts.contraction ? findContraction(stage, planning.options) : std::nullopt,
      choices));
  std::visit(
      [&](const auto &planned) {
        kernel.cycles += planned.cycles * real(estimate(tiles));
        kernel.threadedCycles +=
            planned.cycles * real(estimate(tiles)) * shareOfTime(planned.work.mostThreads);
      },
      kernel.stages.back());
}

Kernel KernelPlanner::plan(Choices &choices) {
  if (band.stages.size() == 1) {
    addStage(planning, 0, choices);
    return kernel;
  }
  chooseTile(choices);
  Planning inside = planning;
  if (tiles != 1) {
    choosePrefetches(choices);
    inside.mayThread = false;
    inside.positions = kernel.positions;
    inside.fastest = kernel.positions.back();
  }
  for (size_t number : llvm::seq(band.stages.size())) {
    inside.prefetches = number == kernel.pacer ? ArrayRef(kernel.prefetches) : ArrayRef<Prefetch>();
    choices.inPart([&](Choices &own) { addStage(inside, number, own); });
  }
  if (tiles == 1)
    return kernel;

  const Stage &heaviest =
      *llvm::max_element(stagesOf(band.stages), [&](const Stage &a, const Stage &b) {
        return estimateCycles(a, planning.target()) < estimateCycles(b, planning.target());
      });
  Index cycles =
      scaleCycles(program, kernel.cycles,
                  llvm::to_vector(llvm::concat<const Var>(heaviest.parallel, heaviest.reduction)));
  // Each piece would pack the same factor again.
  bool repeats = levels.size() == 1 && llvm::any_of(kernel.stages, [](const PlannedStage &each) {
                   return std::holds_alternative<Product>(each);
                 });
  if (pickFlag(choices, "threads", countPieces(planning, cycles) > 1))
    kernel.work = planWorkload(planning, choices, cycles, tiles, repeats ? 1 : 4);
  kernel.threadedCycles = kernel.cycles * shareOfTime(kernel.work.mostThreads);
  return kernel;
}

} // namespace

Kernel planKernel(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                  Choices &choices) {
  Kernel kernel = KernelPlanner(planning, band, locals).plan(choices);
  if (planning.options.threads == 1)
    for (StringRef setting : {"threads", "pieces"})
      choices.dropAlternatives(setting);
  return kernel;
}

} // namespace pleat::schedule
