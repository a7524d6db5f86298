#include "Plan/Cpu/Bands.h"

#include "Formula/Constants.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Each longer band is analysed afresh, so this bounds a quadratic cost.
constexpr size_t kMaxBandStages = 16;
/// Points that a tile needs along a loop that runs across the lanes.
constexpr int64_t kMinLanePoints = 64;
/// Whole register tiles of a contraction, which are 4 or 6 rows high if they can be.
constexpr int64_t kMinContractionRows = 12;
/// Where the other factor does not stay in L2, fewer rows would mostly wait for it, and fewer tiles
/// would save little memory.
constexpr int64_t kMinFarRows = 96, kMinFarTiles = 4;
/// For the threads of a large machine.
constexpr int64_t kEnoughTiles = 32;
/// A tile has at least this many times the points that it shares with the next.
constexpr int64_t kPointsPerOverlap = 4;
/// Along memory, a shorter tile is mostly edges.
constexpr int64_t kMinContiguousPoints = 512;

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

class BandTiler {
public:
  BandTiler(const Planning &planning, Band &band)
      : planning(planning), target(planning.target()), band(band) {}

  void tileSlices();
  void tileWindows();

private:
  bool isShared(Var var) const {
    return llvm::any_of(levels,
                        [&](const Level &level) { return llvm::is_contained(level.vars, var); });
  }
  int64_t bytesPerStep() const;
  std::optional<int64_t> leastStep(const Level &level) const;
  int64_t windowBytes(int64_t step) const;
  int64_t chooseStep(int64_t least, int64_t limit, int64_t unit, bool isThreaded) const;

  const Planning &planning;
  const Target &target;
  Band &band;
  /// Those that are taken as shared so far.
  ArrayRef<Level> levels;
};

/// As `levelStep`, but prefers a step that divides the extent, and that leaves tiles for threads
/// while it is well above `least`.
int64_t BandTiler::chooseStep(int64_t least, int64_t limit, int64_t unit, bool isThreaded) const {
  const Index &extent = levels.back().vars.back()->extent;
  Index cycles;
  for (const StageFacts &facts : band.stages)
    cycles = cycles + cyclesAtRunTime(planning.program, facts.stage, target);
  int64_t parts = isThreaded ? countPieces(planning, planning.program.floorDiv(cycles, 2)) : 1;
  int threads = parts > 1 ? 2 : 1;
  int64_t step = chooseEvenStep(extent, limit, unit, threads);
  while (extent.getConstant() && step >= 4 * std::max(least, unit) &&
         estimate(extent) / step < std::min(parts, kEnoughTiles))
    step = chooseEvenStep(extent, step / 2, unit, threads);
  return std::clamp<int64_t>(step, 1, std::max<int64_t>(extent.getRange().high, 1));
}

/// The memory that one step of the innermost shared loop touches and the next does not.
int64_t BandTiler::bytesPerStep() const {
  DenseMap<Buffer *, int64_t> bytes;
  for (const StageFacts &facts : band.stages) {
    for (const Access &access : facts.accesses) {
      SmallVector<Var> vars;
      planning.program.addressOf(access).collectVars(vars);
      bool moves = std::ranges::find_first_of(vars, levels.back().vars) != vars.end();
      llvm::erase_if(vars, [&](Var var) { return isShared(var); });
      if (moves)
        bytes[access.buffer] =
            std::max(bytes[access.buffer], estimatePoints(vars) * bytesOf(access.buffer->element));
    }
  }
  return std::max<int64_t>(llvm::sum_of(bytes.values()), 1);
}

/// The fewest points of the next `level` that leave each stage efficient, if it may be tiled at
/// all.
std::optional<int64_t> BandTiler::leastStep(const Level &level) const {
  auto loopsOf = [](const StageFacts &facts) {
    return facts.stage.parallel.size() + facts.stage.reduction.size();
  };
  size_t mostLoops = std::ranges::max(llvm::map_to_vector(band.stages, loopsOf));
  int64_t least = 1;
  for (auto [facts, var] : llvm::zip_equal(band.stages, level.vars)) {
    const Stage &stage = facts.stage;
    for (int side : {0, 1}) {
      if (!facts.contraction || !facts.contraction->isWide ||
          !llvm::is_contained(facts.contraction->ownLoops[side], var))
        continue;
      // A part of a constant is not packed before the call.
      if (canPrepare(facts.contraction->factor(side)))
        return std::nullopt;
      const Node *other = facts.contraction->factor(1 - side);
      int64_t points = estimatePoints(
          llvm::filter_to_vector(other->vars, [&](Var each) { return !isShared(each); }));
      int64_t rows = kMinContractionRows;
      int64_t bytes = points * bytesOf(other->type);
      bool isBatched = llvm::any_of(stage.parallel, [&](Var each) {
        return !isShared(each) && other->dependsOn(each) &&
               facts.contraction->factor(side)->dependsOn(each);
      });
      if (bytes > target.l2Bytes / 2 && isBatched && bytes <= planning.core().l3Bytes / 4) {
        // The rows of all the products must fit, so each can have only a few.
        rows = 2 * kMinContractionRows;
      } else if (bytes > target.l2Bytes / 2) {
        // Each tile fetches that factor from afar, so it should hold as many elements itself.
        int64_t depth = estimatePoints(stage.reduction);
        rows = std::max(std::min(depth, points / depth), kMinFarRows);
        if (var->extent.getRange().low < kMinFarTiles * rows)
          return std::nullopt;
      }
      // The loops inside have rows too. Their count suits no register tile, so many are needed.
      ArrayRef<Var> own = facts.contraction->ownLoops[side];
      int64_t inner = estimatePoints(own.drop_front(llvm::find(own, var) - own.begin() + 1));
      if (inner > 1 && rows < kMinFarRows)
        rows = llvm::divideCeilSigned(kMinFarRows, inner);
      least = std::max(least, rows);
    }
    // A stage with one point for each step costs little beside the others, however it is
    // vectorized.
    if (loopsOf(facts) == levels.size() + 1 && loopsOf(facts) < mostLoops)
      continue;
    for (const Access &access : facts.accesses) {
      Index address = planning.program.addressOf(access);
      if (address.strideOf(var) == 1 &&
          llvm::all_of(llvm::concat<const Var>(stage.parallel, stage.reduction),
                       [&](Var each) { return address.dependsOn(each); }))
        least = std::max(least, kMinLanePoints);
    }
  }
  return least;
}

void BandTiler::tileSlices() {
  bool hasProduct =
           llvm::any_of(band.stages, [](const StageFacts &facts) { return facts.isWideProduct(); }),
       isSettled = false;
  for (const Level &level : band.levels) {
    std::optional<int64_t> wanted = leastStep(level);
    levels = ArrayRef(band.levels).take_front(levels.size() + 1);
    int64_t least = wanted.value_or(kMinFarRows), unit = least, bytes = bytesPerStep();
    int64_t budget = hasProduct ? target.l2Bytes / 2 : target.l1Bytes * 3 / 4;
    isSettled |= !wanted;
    if (!isSettled)
      band.bestLevels =
          least < kMinFarRows && bytes > 2 * target.l2Bytes / least ? 0 : levels.size();
    isSettled |= (least > 1 || bytes <= budget) && !band.leavesUnknown(levels.size());
    if (least >= kMinFarRows) {
      unit = kMinContractionRows;
    } else if (least == kMinContractionRows) {
      // The other factor is packed once and streams from L2 for each register tile anyway.
      budget = target.l1Bytes;
    } else if (least < kMinContractionRows) {
      unit = 1;
    } else if (least == kMinLanePoints) {
      // Short runs of many rows defeat the prefetchers, so such tiles settle for L2.
      budget = target.l2Bytes / 4;
      unit = 16;
    }
    band.steps.push_back(
        chooseStep(least, std::max(budget / bytes, least), unit, levels.size() == 1));
  }
}

/// The bytes of the temporaries when the innermost shared loop covers `step`.
int64_t BandTiler::windowBytes(int64_t step) const {
  int64_t total = 0;
  for (const StageFacts &facts : band.stages.drop_back()) {
    Buffer *buffer = facts.stage.stores.front().buffer;
    auto shape = llvm::map_to_vector(buffer->shape, estimate);
    for (const Level &level : levels) {
      Slice slice = level.slices.lookup(buffer);
      shape[slice.dim] = slice.coverage.sizeOf(&level == &levels.back() ? step : 1);
    }
    auto bytes = static_cast<uint64_t>(bytesOf(buffer->element));
    for (int64_t size : shape)
      bytes = std::min(llvm::SaturatingMultiply<uint64_t>(bytes, size), uint64_t(1) << 48);
    total += static_cast<int64_t>(bytes);
  }
  return total;
}

void BandTiler::tileWindows() {
  int64_t budget = target.l2Bytes / 2;
  if (band.levels.empty() || windowBytes(1) <= budget ||
      llvm::any_of(band.stages.drop_back(),
                   [](const StageFacts &facts) { return facts.isWideProduct(); }))
    return;
  bool isSettled = false;
  for (const Level &level : band.levels) {
    levels = ArrayRef(band.levels).take_front(levels.size() + 1);
    int64_t least = 1, first = windowBytes(1);
    for (auto [buffer, slice] : level.slices) {
      int64_t overlap = slice.coverage.sizeOf(1) - slice.coverage.scale;
      least = std::max(least, kPointsPerOverlap * overlap / slice.coverage.scale);
      if (overlap > 0 && buffer->strides[slice.dim] == 1)
        least = std::max(least, kMinContiguousPoints);
    }
    // Without an overlap, the stages need no window.
    if (!isSettled && least > 1 && 2 * least <= estimate(level.vars.back()->extent))
      band.bestLevels = levels.size();
    isSettled |= least > 1 || first <= budget;
    int64_t most = 1 + (budget - first) / std::max<int64_t>(windowBytes(2) - first, 1);
    band.steps.push_back(chooseStep(least, std::max(most, least), 1, /*isThreaded=*/true));
  }
}

} // namespace

bool Band::leavesUnknown(size_t shared) const {
  return shared < levels.size() &&
         levels[shared].vars.back()->extent.getRange().high == Range::kUnbounded;
}

ArrayRef<Stage> stagesOf(ArrayRef<StageFacts> facts) {
  return {&facts.front().stage, facts.size()};
}

std::vector<Band> findBands(const Planning &planning, ArrayRef<StageFacts> stages,
                            const Lifetimes &lifetimes) {
  std::vector<Band> bands;
  while (!stages.empty()) {
    Band &longest = bands.emplace_back(Band{stages.take_front()});
    for (size_t length = 2; length <= std::min(stages.size(), kMaxBandStages); ++length) {
      ArrayRef<StageFacts> first = stages.take_front(length);
      if (first.back().stage.condition.test != first.front().stage.condition.test ||
          first.front().stage.isCodedProduct || first.back().stage.isCodedProduct)
        break;
      Band band{first, findWindows(first, [&](Buffer *each) {
                  return lifetimes.isLocal(each, stagesOf(first));
                })};
      BandTiler(planning, band).tileWindows();
      if (band.bestLevels == 0) {
        band = {first, findSlices(planning.program, first)};
        BandTiler(planning, band).tileSlices();
      }
      if (band.bestLevels == 0)
        break;
      longest = std::move(band);
    }
    stages = stages.drop_front(longest.stages.size());
  }
  return bands;
}

} // namespace pleat::schedule
