#include "Schedule/Bands.h"

#include "Schedule/Contraction.h"
#include "Schedule/Cost.h"
#include "Schedule/Loops.h"
#include "Schedule/Nest.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each longer band is analysed afresh, so this bounds a quadratic cost.
constexpr size_t kMaxBandStages = 16;
/// Points that a tile needs along a loop that runs across the lanes.
constexpr int64_t kMinLanePoints = 64;
/// Rows that make packing a contraction's other factor again a small part of the work.
constexpr int64_t kMinContractionRows = 48;

/// One step of a shared loop moves `factor` along `dim` of a buffer, and nothing else does.
struct Slice {
  unsigned dim;
  int64_t factor;
};

/// A loop that all stages of a band have.
struct Level {
  SmallVector<Var> vars; ///< One for each stage.
  llvm::MapVector<Buffer *, Slice> slices;
  int64_t step = 1;
};

using Levels = SmallVector<Level, 2>;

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
  Slice slice{static_cast<unsigned>(index - access.indices.begin()),
              index->strideOf(var).value_or(0)};
  Range rest = program.substitute(*index - Index(var) * slice.factor, shared).getRange();
  if (rest.low < 0 || rest.high >= slice.factor ||
      (access.load && llvm::is_contained(access.load->dims, slice.dim)))
    return false;
  const Slice &agreed = level.slices.try_emplace(access.buffer, slice).first->second;
  return agreed.dim == slice.dim && agreed.factor == slice.factor;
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
      level = std::move(trial);
      return true;
    };
    if (llvm::none_of(stage.parallel, fits))
      return std::nullopt;
  }
  return level;
}

/// The memory that one step of all shared loops touches and the next does not.
int64_t BandAnalysis::bytesPerStep() {
  DenseMap<Buffer *, int64_t> bytes;
  for (ArrayRef<Access> own : accesses) {
    for (const Access &access : own) {
      SmallVector<Var> vars;
      program.addressOf(access).collectVars(vars);
      size_t all = vars.size();
      llvm::erase_if(vars, [&](Var var) { return shared.contains(var); });
      if (vars.size() < all)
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
      if (estimatePoints(repacked) * bytesOf(other->type) > target.l2Bytes / 2)
        return std::nullopt;
      least = std::max(least, kMinContractionRows);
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
  Levels levels;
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
  if (levels.empty() || bytes > 2 * target.l2Bytes / least)
    return {};

  // A step that divides the extent gives every tile the same constant shape.
  const Index &extent = levels.back().vars.front()->extent;
  int64_t most = std::min(std::max(budget / bytes, least), estimate(extent));
  int64_t unit = least > 1 && most >= least ? 16 : 1, step = most / unit * unit;
  levels.back().step = step;
  for (int64_t even = step; even * 2 > step && even >= least; even -= unit)
    if (extent.isMultipleOf(even))
      return levels.back().step = even, levels;
  return levels;
}

void emitStage(Emitter &emitter, const Stage &original) {
  if (original.isEmpty())
    return;
  Stage stage = mergeContiguousLoops(emitter.program, original);
  if (std::optional<Contraction> plan = matchContraction(emitter.program, stage, emitter.options))
    emitContraction(emitter, stage, *plan);
  else
    emitNest(emitter, stage);
}

/// `locals` are the temporaries that no stage outside the band uses.
void emitBand(Emitter &emitter, ArrayRef<Stage> stages, const Levels &levels,
              ArrayRef<Buffer *> locals) {
  Program &program = emitter.program;
  Index cycles;
  for (const Stage &stage : stages)
    cycles = cycles + cyclesAtRunTime(program, stage, emitter.options.target);
  SmallVector<Axis> axes;
  for (const Level &level : levels)
    axes.push_back({level.vars.front()->extent, level.step});

  emitter.forEachBlock(axes, emitter.threadsFor(cycles), cycles, [&](ArrayRef<Span> spans) {
    for (Buffer *buffer : locals) {
      Indices origin(buffer->shape.size());
      for (auto [level, span] : llvm::zip_equal(levels, spans)) {
        auto [dim, factor] = level.slices.lookup(buffer);
        buffer->shape[dim] = factor * level.step;
        origin[dim] = origin[dim] - span.origin * factor;
      }
      program.setDenseStrides(*buffer);
      buffer->offset = program.addressOf(*buffer, origin);
      emitter.allocateScratch(*buffer);
    }
    for (auto [number, whole] : llvm::enumerate(stages)) {
      Stage stage = whole;
      for (auto [level, span] : llvm::zip_equal(levels, spans)) {
        Var var = level.vars[number];
        stage = program.confine(stage, var, span.origin, span.size);
      }
      emitStage(emitter, stage);
    }
  });
}

} // namespace

void emitProgram(Emitter &emitter) {
  std::vector<Stage> &stages = emitter.program.stages;
  llvm::MapVector<Buffer *, std::pair<size_t, size_t>> lifetimes;
  for (auto [number, stage] : llvm::enumerate(stages)) {
    stage = splitDividedLoops(emitter.program, stage);
    for (const Access &access : accessesOf(stage))
      if (!access.buffer->memory)
        lifetimes.try_emplace(access.buffer, number, number).first->second.second = number;
  }

  for (size_t begin = 0, end = 0; begin < stages.size(); begin = end) {
    Levels levels;
    for (end = begin + 1; end < std::min(stages.size(), begin + kMaxBandStages); ++end) {
      Levels longer =
          BandAnalysis(emitter, ArrayRef(stages).slice(begin, end + 1 - begin)).chooseLevels();
      if (longer.empty())
        break;
      levels = std::move(longer);
    }

    SmallVector<Buffer *> locals, ending;
    for (auto [buffer, lifetime] : lifetimes) {
      bool starts = lifetime.first >= begin && lifetime.first < end;
      bool ends = lifetime.second >= begin && lifetime.second < end;
      if (starts && ends && !levels.empty() && levels.front().slices.contains(buffer)) {
        locals.push_back(buffer);
        continue;
      }
      if (starts)
        emitter.allocate(*buffer);
      if (ends)
        ending.push_back(buffer);
    }
    emitter.withScratchScope([&] {
      if (levels.empty())
        emitStage(emitter, stages[begin]);
      else
        emitBand(emitter, ArrayRef(stages).slice(begin, end - begin), levels, locals);
    });
    for (Buffer *buffer : ending)
      emitter.release(*buffer);
  }
}

} // namespace pleat::schedule
