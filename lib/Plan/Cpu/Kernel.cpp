#include "Plan/Cpu/Kernel.h"

#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/Layouts.h"
#include "Plan/Cpu/Prefetching.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The cycles for a stage to start on a tile, which it cannot until the stores before it are done.
constexpr double kStartCycles = 40;
/// The share of the wait for a tile's memory that its arithmetic does not hide.
constexpr double kTileWait = 0.6;
/// The model must promise this much for the band's own tile or layout to be given up.
constexpr double kTileDoubt = 1.06;

/// A temporary of a shorter step keeps a constant size, even if the whole is smaller.
constexpr int64_t kMostSpareRows = 256;

/// What a band's plan says, beside the plans of its stages.
struct Sharing {
  size_t levels = 0;
  int64_t step = 1;
  /// The loop along which the first stage's temporary lies. Null leaves it as it is.
  Var layout = nullptr;
};

/// The loops along which the result of `stage` may lie, the present one first. None if it is no
/// temporary of the band.
SmallVector<Var> listLayouts(const Stage &stage, ArrayRef<Level> levels,
                             ArrayRef<Buffer *> locals) {
  const Store &store = stage.stores.front();
  SmallVector<Var> loops;
  bool hasPresent = false;
  for (Var var : stage.parallel) {
    const Index *index = llvm::find(store.indices, Index(var));
    if (index == store.indices.end() ||
        llvm::any_of(levels.drop_back(!levels.empty()),
                     [&](const Level &level) { return llvm::is_contained(level.vars, var); }))
      continue;
    bool isPresent = store.buffer->strides[index - store.indices.begin()] == 1;
    loops.insert(isPresent ? loops.begin() : loops.end(), var);
    hasPresent |= isPresent;
  }
  return hasPresent && stage.stores.size() == 1 && llvm::is_contained(locals, store.buffer)
             ? loops
             : SmallVector<Var>();
}

/// Plans the stages of a band whose shared loops are settled.
class KernelPlanner {
public:
  /// `layoutCosts` go with the first stage's `listLayouts`.
  KernelPlanner(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                Sharing sharing, ArrayRef<double> layoutCosts = {});

  Kernel plan(Choices &choices);

private:
  void chooseLayout(Stage &stage, Buffer &result, Choices &choices);
  void placeTemporaries(Stage &stage, Choices &choices);
  Stage confineToTile(Stage stage, size_t number);
  SmallVector<size_t, 2> findStreamingSums() const;
  void choosePrefetches(Choices &choices);
  double countBytes(bool ofTile, bool withLocals) const;
  void addStage(const Planning &inside, size_t number, Choices &choices);

  const Planning &planning;
  Program &program;
  const Band &band;
  ArrayRef<Buffer *> locals;
  Sharing sharing;
  ArrayRef<double> layoutCosts;
  ArrayRef<Level> levels;
  SmallVector<Span> spans;
  Index tiles = 1;
  /// As `tiles`, but the last along each loop may count for half.
  double wholeTiles = 1;
  /// Each local temporary is planned as a copy, so that planning changes nothing.
  Rewrite toCopies;
  Kernel kernel;
};

KernelPlanner::KernelPlanner(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                             Sharing sharing, ArrayRef<double> layoutCosts)
    : planning(planning), program(planning.program), band(band), locals(locals), sharing(sharing),
      layoutCosts(layoutCosts), levels(ArrayRef(band.levels).take_front(sharing.levels)) {
  for (const Level &level : levels) {
    int64_t step = &level == &levels.back() ? sharing.step : 1;
    Axis &axis = kernel.axes.emplace_back(Axis{level.vars.back()->extent, step});
    Index count = program.ceilDiv(axis.extent, step);
    const Atom *position =
        count == 1 ? nullptr
                   : program.makeUnknown({0, std::max<int64_t>((count - 1).getRange().high, 0)});
    kernel.positions.push_back(position);
    spans.push_back(program.spanAt(position ? program.multiply(position, axis.step) : 0, axis));
    tiles = program.multiply(tiles, count);
    wholeTiles *= std::max(ceilDiv(2 * estimate(axis.extent), step) / 2, 1.0);
  }
}

void KernelPlanner::chooseLayout(Stage &stage, Buffer &result, Choices &choices) {
  SmallVector<Var> loops = listLayouts(stage, levels, locals);
  if (loops.empty())
    return;
  bool isFirst = kernel.stages.empty();
  SmallVector<Candidate> candidates;
  for (auto [number, var] : llvm::enumerate(loops))
    candidates.push_back(
        {var->name, isFirst && !layoutCosts.empty() ? layoutCosts[number]
                    : var == (isFirst && sharing.layout ? sharing.layout : loops.front()) ? 1
                                                                                          : 2});
  if (size_t chosen = choices.pick("layout", candidates))
    placeInnermost(program, stage, result, loops[chosen]);
}

/// Copies and shrinks the local temporaries that `stage` is the first to use.
void KernelPlanner::placeTemporaries(Stage &stage, Choices &choices) {
  for (const Access &access : accessesOf(stage)) {
    if (!llvm::is_contained(locals, access.buffer) || toCopies.buffers.contains(access.buffer))
      continue;
    Buffer *copy = toCopies.buffers[access.buffer] = program.makeBuffer(access.buffer->element, {});
    *copy = *access.buffer;
    if (!access.load && band.stages.size() > 1)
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
      // A long step must not take more memory than the whole.
      if (coverage.around.low == 0 && estimate(copy->shape[dim]) > kMostSpareRows)
        copy->shape[dim] = program.min(copy->shape[dim], access.buffer->shape[dim]);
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

/// The sums that are alone in reading a large buffer once. The memory would idle between them.
SmallVector<size_t, 2> KernelPlanner::findStreamingSums() const {
  SmallVector<size_t, 2> numbers;
  for (auto [number, facts] : llvm::enumerate(band.stages)) {
    auto isOwnStream = [&](const Access &access) {
      auto reads = [&](const StageFacts &other) {
        return llvm::is_contained(llvm::map_range(other.accesses, std::mem_fn(&Access::buffer)),
                                  access.buffer);
      };
      return access.load && access.buffer->memory && access.buffer->bytes.empty() &&
             access.load->dependsOn(levels.back().vars[number]) &&
             access.load->dependsOn(facts.stage.reduction.back()) &&
             llvm::count_if(band.stages, reads) == 1;
    };
    if (estimatePoints(facts.stage.reduction) > kMaxUnrolledPoints &&
        llvm::any_of(facts.accesses, isOwnStream))
      numbers.push_back(number);
  }
  return numbers;
}

/// Those sums, or else the costliest stage, fetch what the next tile touches.
void KernelPlanner::choosePrefetches(Choices &choices) {
  const StageFacts *heaviest = llvm::max_element(band.stages, [&](const StageFacts &a,
                                                                  const StageFacts &b) {
    return estimateCycles(a.stage, planning.target()) < estimateCycles(b.stage, planning.target());
  });
  // A product does its own prefetching.
  if (heaviest->isWideProduct() || !kernel.positions.back())
    return;
  SmallVector<size_t, 2> pacers = findStreamingSums();
  // Cheaper arithmetic hides no wait for memory.
  bool isWorthy = pacers.size() > 1 || costOf(heaviest->stage.getRoots()) >= kMathCost;
  if (pacers.size() <= 1)
    pacers = {static_cast<size_t>(heaviest - band.stages.begin())};
  int64_t work = 0;
  for (size_t number : pacers) {
    const Stage &stage = band.stages[number].stage;
    work +=
        estimatePoints(llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))) /
        std::llround(wholeTiles);
  }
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
  if (pickPrefetch(choices, !found.empty(), planning.core().prefetchesLoads && isWorthy)) {
    kernel.prefetches = found;
    kernel.pacers = pacers;
  }
}

/// The bytes that one tile touches, or all of them.
double KernelPlanner::countBytes(bool ofTile, bool withLocals) const {
  llvm::SmallMapVector<Buffer *, double, 8> bytes;
  for (auto [number, facts] : llvm::enumerate(band.stages)) {
    for (const Access &access : facts.accesses) {
      SmallVector<Var> vars;
      program.addressOf(access).collectVars(vars);
      double points = real(
          std::min(estimatePoints(vars), estimateStride(program.countElements(*access.buffer))));
      for (auto [level, axis] : llvm::zip_equal(levels, kernel.axes))
        if (ofTile && llvm::is_contained(vars, level.vars[number]))
          points *= std::min(real(level.coverages[number].sizeOf(axis.step.getOffset())) /
                                 real(estimate(level.vars[number]->extent)),
                             1.0);
      if (withLocals || !llvm::is_contained(locals, access.buffer))
        bytes[access.buffer] =
            std::max(bytes[access.buffer], points * real(bytesOf(access.buffer->element)));
    }
  }
  return llvm::sum_of(llvm::make_second_range(bytes), 0.0);
}

void KernelPlanner::addStage(const Planning &inside, size_t number, Choices &choices) {
  Stage stage = band.stages[number].stage;
  placeTemporaries(stage, choices);
  stage = mergeContiguousLoops(program, confineToTile(program.rewrite(stage, toCopies), number));
  kernel.stages.push_back(stage.isEmpty() ? Nest{stage} : planStage(inside, stage, choices));
  std::visit(
      [&](const auto &planned) {
        double cycles = (planned.cycles + kStartCycles) * wholeTiles;
        kernel.cycles += cycles;
        kernel.threadedCycles += shareCycles(planning, cycles, planned.work);
      },
      kernel.stages.back());
}

Kernel KernelPlanner::plan(Choices &choices) {
  if (band.stages.size() == 1) {
    addStage(planning, 0, choices);
    return kernel;
  }
  Planning inside = planning;
  inside.bytesInUse = countBytes(/*ofTile=*/true, /*withLocals=*/true);
  if (tiles != 1) {
    choosePrefetches(choices);
    inside.mayThread = inside.hasFarConstants = false;
    inside.positions = kernel.positions;
    inside.fastest = kernel.positions.back();
  }
  for (size_t number : llvm::seq(band.stages.size())) {
    inside.prefetches = llvm::is_contained(kernel.pacers, number) ? ArrayRef(kernel.prefetches)
                                                                  : ArrayRef<Prefetch>();
    choices.inPart([&](Choices &own) { addStage(inside, number, own); });
  }
  if (tiles == 1)
    return kernel;

  // The stages have counted on a tile that lies in cache, but each must first come there.
  double outside = countBytes(/*ofTile=*/false, /*withLocals=*/false);
  kernel.cycles += kTileWait * outside *
                   (cyclesPerByte(planning.target(), outside + inside.bytesInUse) -
                    cyclesPerByte(planning.target(), inside.bytesInUse));
  if (planning.hasFarConstants)
    kernel.cycles += countConstantBytes(stagesOf(band.stages)) / planning.core().memoryRate;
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
  kernel.threadedCycles = shareCycles(planning, kernel.cycles, kernel.work);
  return kernel;
}

/// Asks how many loops are shared, and the step of the last. The band has a rule for both, and its
/// neighbours are priced by planning the stages for each.
Kernel planBand(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                Choices &choices) {
  auto sharingOf = [&](size_t levels) {
    return Sharing{levels, levels ? band.steps[levels - 1] : 1};
  };
  auto plan = [&](Sharing sharing) {
    Choices cheapest;
    return KernelPlanner(planning, band, locals, sharing).plan(cheapest);
  };
  Sharing rule = sharingOf(band.bestLevels);
  Kernel ruled = choices.isRecalled() ? Kernel() : plan(rule);
  bool isPriced = !choices.isRecalled() && llvm::none_of(band.stages, [&](const StageFacts &facts) {
    return facts.isWideProduct() && isNearPeak(planning, facts.stage, ruled.cycles);
  });
  auto price = [&](Sharing sharing) {
    if (sharing.levels == rule.levels && sharing.step == rule.step && !sharing.layout)
      return 1.0;
    for (size_t shared = sharing.levels; shared < rule.levels; ++shared)
      if (band.leavesUnknown(shared))
        return 2.0;
    return isPriced ? kTileDoubt * plan(sharing).threadedCycles / ruled.threadedCycles : 1.5;
  };
  // With one temporary, its layout decides what suits both stages.
  auto priceLayouts = [&](Sharing sharing) {
    SmallVector<Var> loops = listLayouts(band.stages.front().stage,
                                         ArrayRef(band.levels).take_front(sharing.levels), locals);
    SmallVector<double> costs{price(sharing)};
    for (Var var : llvm::drop_begin(loops, !loops.empty()))
      costs.push_back(band.stages.size() == 2 ? price({sharing.levels, sharing.step, var})
                                              : 2 * costs.front());
    return costs;
  };

  SmallVector<Candidate> depths;
  for (size_t levels : llvm::seq(band.levels.size() + 1))
    depths.push_back(
        {levels ? band.levels[levels - 1].vars.back()->name : "none",
         levels <= rule.levels + 1 ? std::ranges::min(priceLayouts(sharingOf(levels))) : kNever});
  Sharing sharing = sharingOf(choices.pick("share", depths));
  if (sharing.levels) {
    int64_t extent = band.levels[sharing.levels - 1].vars.back()->extent.getRange().high,
            first = sharing.step;
    Numbers legal{.most = std::clamp<int64_t>(extent, 1, std::max<int64_t>(first, 1 << 16))};
    SmallVector<Candidate> steps{{first, std::ranges::min(priceLayouts(sharing))}};
    for (int64_t step : {2 * first, first / 2, 4 * first})
      if (step >= 1 && step <= legal.most)
        steps.push_back({step, price({sharing.levels, step})});
    sharing.step = choices.pickNumber("step", legal, steps);
  }
  SmallVector<double> layoutCosts = priceLayouts(sharing);
  return KernelPlanner(planning, band, locals, sharing, layoutCosts).plan(choices);
}

} // namespace

Kernel planKernel(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                  Choices &choices) {
  Kernel kernel = band.stages.size() == 1 ? KernelPlanner(planning, band, locals, {}).plan(choices)
                                          : planBand(planning, band, locals, choices);
  kernel.condition = band.stages.front().stage.condition;
  if (planning.options.threads == 1)
    for (StringRef setting : {"threads", "pieces"})
      choices.dropAlternatives(setting);
  return kernel;
}

} // namespace pleat::schedule
