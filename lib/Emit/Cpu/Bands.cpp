#include "Emit/Cpu/Bands.h"

#include "Emit/Cpu/Prefetch.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/ContractionPlan.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Points that a tile needs along a loop that runs across the lanes.
constexpr int64_t kMinLanePoints = 64;
/// Whole register tiles of a contraction, which are 4 or 6 rows high if they can be.
constexpr int64_t kMinContractionRows = 12;
/// Where the other factor does not stay in L2, fewer rows would mostly wait for it, and fewer tiles
/// would save little memory.
constexpr int64_t kMinFarRows = 96, kMinFarTiles = 4;
/// For the threads of a large machine.
constexpr int64_t kEnoughTiles = 32;
/// Cheaper arithmetic hides no wait for memory.
constexpr int kMinPacingCost = 20;

class BandAnalysis {
public:
  BandAnalysis(Emitter &emitter, ArrayRef<Stage> stages)
      : emitter(emitter), program(emitter.program), stages(stages) {
    for (const Stage &stage : stages) {
      accesses.push_back(accessesOf(stage));
      for (const Store &store : stage.stores)
        written.insert(store.buffer);
      contractions.push_back(matchContraction(program, stage, emitter.options));
    }
  }

  /// The loops to share: as few as bring a tile into cache. None, if no number does.
  Levels chooseLevels();

private:
  bool slices(const Access &access, Var var, Level &level) const;
  std::optional<Level> findLevel(Var first);
  int64_t bytesPerStep();
  std::optional<int64_t> leastStep(const Level &level);

  Emitter &emitter;
  Program &program;
  ArrayRef<Stage> stages;
  SmallVector<SmallVector<Access>> accesses;
  SmallVector<std::optional<Contraction>> contractions;
  DenseSet<Buffer *> written;
  Levels levels;
  /// Sends the variables of the levels found so far to zero.
  Substitution shared;
};

/// Whether each step of `var` keeps `access` to a slice of its own, the same as other accesses
/// have.
bool BandAnalysis::slices(const Access &access, Var var, Level &level) const {
  const Index *index =
      llvm::find_if(access.indices, [&](const Index &i) { return i.dependsOn(var); });
  if (index == access.indices.end())
    return false;
  auto dim = static_cast<unsigned>(index - access.indices.begin());
  int64_t scale = index->strideOf(var).value_or(0);
  // An outer level accounts for its variable only in the dimension that it slices.
  Substitution outer;
  for (const Level &each : levels)
    if (each.slices.lookup(access.buffer).dim == dim)
      for (Var own : each.vars)
        outer[own] = 0;
  Range rest = program.substitute(*index - Index(var) * scale, outer).getRange();
  if (rest.low < 0 || rest.high >= scale ||
      (access.load && llvm::is_contained(access.load->dims, dim)))
    return false;
  const Slice &agreed =
      level.slices.try_emplace(access.buffer, Slice{dim, {scale, {0, scale - 1}}}).first->second;
  return agreed.dim == dim && agreed.reach.scale == scale;
}

std::optional<Level> BandAnalysis::findLevel(Var first) {
  Level level;
  for (auto [stage, own] : llvm::zip_equal(stages, accesses)) {
    auto fits = [&](Var var) {
      Level trial = level;
      bool isConnected = llvm::any_of(
          own, [&](const Access &access) { return level.slices.contains(access.buffer); });
      if (shared.contains(var) || var->extent != first->extent ||
          (level.vars.empty() ? var != first : !isConnected) ||
          !llvm::all_of(own, [&](const Access &access) {
            return !written.contains(access.buffer) || slices(access, var, trial);
          }))
        return false;
      trial.vars.push_back(var);
      trial.reaches.emplace_back();
      level = std::move(trial);
      return true;
    };
    if (llvm::none_of(stage.parallel, fits))
      return std::nullopt;
  }
  return level;
}

/// The memory that one step of the innermost shared loop touches and the next does not.
int64_t BandAnalysis::bytesPerStep() {
  DenseMap<Buffer *, int64_t> bytes;
  for (ArrayRef<Access> own : accesses) {
    for (const Access &access : own) {
      SmallVector<Var> vars;
      program.addressOf(access).collectVars(vars);
      bool moves = std::ranges::find_first_of(vars, levels.back().vars) != vars.end();
      llvm::erase_if(vars, [&](Var var) { return shared.contains(var); });
      if (moves)
        bytes[access.buffer] =
            std::max(bytes[access.buffer], estimatePoints(vars) * bytesOf(access.buffer->element));
    }
  }
  return std::max<int64_t>(llvm::sum_of(bytes.values()), 1);
}

/// The fewest points of `level` that leave each stage efficient, if it may be tiled at all.
std::optional<int64_t> BandAnalysis::leastStep(const Level &level) {
  const Target &target = emitter.options.target;
  auto loopsOf = [](const Stage &stage) { return stage.parallel.size() + stage.reduction.size(); };
  size_t mostLoops = std::ranges::max(llvm::map_to_vector(stages, loopsOf));
  int64_t least = 1;
  for (auto [stage, var, own, contraction] :
       llvm::zip_equal(stages, level.vars, accesses, contractions)) {
    if (contraction && contraction->left->dependsOn(var) != contraction->right->dependsOn(var)) {
      const Node *other =
          contraction->left->dependsOn(var) ? contraction->right : contraction->left;
      auto repacked =
          llvm::filter_to_vector(other->vars, [&](Var each) { return !shared.contains(each); });
      int64_t points = estimatePoints(repacked), rows = kMinContractionRows;
      if (points * bytesOf(other->type) > target.l2Bytes / 2) {
        // Each tile fetches that factor from afar, so it should hold as many elements itself.
        int64_t depth = estimatePoints(stage.reduction);
        rows = std::max(std::min(depth, points / depth), kMinFarRows);
        if (var->extent.getRange().low < kMinFarTiles * rows)
          return std::nullopt;
      }
      least = std::max(least, rows);
    }
    // A stage with one point for each step costs little beside the others, however it is
    // vectorized.
    if (loopsOf(stage) == shared.size() / stages.size() + 1 && loopsOf(stage) < mostLoops)
      continue;
    for (const Access &access : own) {
      Index address = program.addressOf(access);
      if (address.strideOf(var) == 1 &&
          llvm::all_of(llvm::concat<const Var>(stage.parallel, stage.reduction),
                       [&](Var each) { return address.dependsOn(each); }))
        least = std::max(least, kMinLanePoints);
    }
  }
  return least;
}

Levels BandAnalysis::chooseLevels() {
  const Target &target = emitter.options.target;
  bool hasContraction = llvm::any_of(contractions, [](auto &each) { return each.has_value(); });
  int64_t budget = hasContraction ? target.l2Bytes / 2 : target.l1Bytes * 3 / 4;
  int64_t bytes = 0, least = 1;
  for (Var first : stages.front().parallel) {
    std::optional<Level> level = findLevel(first);
    std::optional<int64_t> step = level ? leastStep(*level) : std::nullopt;
    if (!level || !step)
      break;
    for (Var var : level->vars)
      shared[var] = 0;
    levels.push_back(std::move(*level));
    bytes = bytesPerStep();
    least = *step;
    if (least > 1 || bytes <= budget)
      break;
  }
  if (levels.empty() || (least < kMinFarRows && bytes > 2 * target.l2Bytes / least))
    return {};

  int64_t unit = least;
  if (least >= kMinFarRows) {
    unit = kMinContractionRows;
  } else if (least == kMinContractionRows) {
    // The other factor is packed once and streams from L2 for each register tile anyway.
    budget = target.l1Bytes;
  } else if (least == kMinLanePoints) {
    // Short runs of many rows defeat the prefetchers, so such tiles settle for L2.
    budget = target.l2Bytes / 4;
    unit = 16;
  }
  levels.back().step =
      chooseStep(levels.back().vars.back()->extent, least, std::max(budget / bytes, least), unit,
                 levels.size() > 1 ? 1 : emitter.mostParts(measureBand(emitter, stages)));
  return levels;
}

/// What the band's next tile touches, to be fetched during stage `pacer` of this one.
SmallVector<Stream, 0> streamNextTile(Emitter &emitter, ArrayRef<Stage> stages,
                                      const Levels &levels, ArrayRef<Span> spans, size_t pacer) {
  int64_t work = estimatePoints(stages[pacer].parallel) * estimatePoints(stages[pacer].reduction);
  for (const Level &level : levels)
    work = work / std::max<int64_t>(estimate(level.vars.back()->extent), 1) * level.step;
  SmallVector<Stream, 0> streams;
  for (auto [number, stage] : llvm::enumerate(stages)) {
    const Level &last = levels.back();
    Sweep sweep{
        last.vars[number], last.step * last.reaches[number].scale, {}, std::max<int64_t>(work, 1)};
    for (auto [level, span] : llvm::zip_equal(levels, spans))
      sweep.origin[level.vars[number]] = span.origin * level.reaches[number].scale;
    streamNextBlock(emitter, accessesOf(stage), sweep, streams);
  }
  return streams;
}

int64_t chooseEvenStep(const Index &extent, int64_t limit, int64_t unit, int threads) {
  int64_t step = levelStep(extent, limit, unit, threads);
  if (!extent.getConstant())
    return step;
  int64_t size = std::max<int64_t>(extent.getOffset(), 1);
  step = std::min(step, size);
  // A step that divides the extent gives every tile the same constant shape.
  for (int64_t even = step; even * 2 > step; even -= unit)
    if (size % even == 0 && (size / even % threads == 0 || size / even > 16 * threads))
      return even;
  return step;
}

} // namespace

Levels findSharedLoops(Emitter &emitter, ArrayRef<Stage> stages) {
  return BandAnalysis(emitter, stages).chooseLevels();
}

int64_t chooseStep(const Index &extent, int64_t least, int64_t limit, int64_t unit, int64_t parts) {
  int threads = parts > 1 ? 2 : 1;
  int64_t step = chooseEvenStep(extent, limit, unit, threads);
  while (extent.getConstant() && step >= 4 * std::max(least, unit) &&
         estimate(extent) / step < std::min(parts, kEnoughTiles))
    step = chooseEvenStep(extent, step / 2, unit, threads);
  return step;
}

Index measureBand(Emitter &emitter, ArrayRef<Stage> stages) {
  Index cycles;
  for (const Stage &stage : stages)
    cycles = cycles + cyclesAtRunTime(emitter.program, stage, emitter.options.target);
  return cycles;
}

void emitBand(Emitter &emitter, ArrayRef<Stage> stages, const Levels &levels,
              ArrayRef<Buffer *> locals, function_ref<void(const Stage &)> emitStage) {
  Program &program = emitter.program;
  SmallVector<Axis> axes;
  for (const Level &level : levels)
    axes.push_back({level.vars.back()->extent, level.step});
  Workload work{measureBand(emitter, stages)};
  // Each piece would pack the same factor again.
  if (levels.size() == 1 && llvm::any_of(stages, [&](const Stage &stage) {
        return matchContraction(program, stage, emitter.options).has_value();
      }))
    work.piecesPerThread = 1;
  const Stage *heaviest = llvm::max_element(stages, [&](const Stage &a, const Stage &b) {
    return estimateCycles(a, emitter.options.target) < estimateCycles(b, emitter.options.target);
  });
  // A contraction does its own prefetching.
  if (costOf(heaviest->getRoots()) < kMinPacingCost ||
      matchContraction(program, *heaviest, emitter.options))
    heaviest = nullptr;

  emitter.forEachBlock(axes, work, [&](ArrayRef<Span> spans) {
    for (Buffer *buffer : locals) {
      Indices origin(buffer->shape.size());
      for (auto [level, span] : llvm::zip_equal(levels, spans)) {
        auto [dim, reach] = level.slices.lookup(buffer);
        // Two levels that slice one dimension nest, and the inner one decides the size.
        buffer->shape[dim] = reach.sizeOf(level.step);
        origin[dim] = origin[dim] - span.origin * reach.scale - reach.around.low;
      }
      program.setDenseStrides(*buffer);
      buffer->offset = program.addressOf(*buffer, origin);
      emitter.allocateScratch(*buffer);
    }
    SmallVector<Stream, 0> streams;
    if (heaviest)
      streams = streamNextTile(emitter, stages, levels, spans, heaviest - stages.begin());
    for (auto [number, whole] : llvm::enumerate(stages)) {
      Stage stage = whole;
      for (auto [level, span] : llvm::zip_equal(levels, spans)) {
        Var var = level.vars[number];
        const Reach &reach = level.reaches[number];
        Index begin = span.origin * reach.scale + reach.around.low;
        Index size = (span.size - 1) * reach.scale + reach.sizeOf(1);
        if (reach.scale != 1 || reach.sizeOf(1) != 1 || reach.around.low != 0 ||
            var->extent != level.vars.back()->extent) {
          Index end = emitter.min(begin + size, var->extent);
          begin = emitter.max(begin, 0);
          size = emitter.max(emitter.min(end - begin, reach.sizeOf(level.step)), 0);
        }
        stage = program.confine(stage, var, begin, size);
      }
      llvm::SaveAndRestore fetching(emitter.streams,
                                    &whole == heaviest ? streams : emitter.streams);
      emitStage(stage);
    }
  });
}

} // namespace pleat::schedule
