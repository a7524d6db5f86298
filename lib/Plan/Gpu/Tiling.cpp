#include "Plan/Gpu/Tiling.h"

#include "Analysis/Reordering.h"
#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Buffers are padded to this, so a vector of this size that holds one element can be read whole.
constexpr int64_t kVectorBytes = 16;
/// Past this cost of a tile, more copies only take registers and compile time.
constexpr int64_t kMaxTileCost = 256;
constexpr int64_t kMaxCopies = 16;

int64_t costOfPoint(ArrayRef<Stage> stages) {
  int64_t cost = 1;
  for (const Stage &stage : stages)
    cost += costOf(stage.getRoots());
  return cost;
}

bool canTakeLanes(ArrayRef<Stage> stages, Var var) {
  return llvm::all_of(stages, [&](const Stage &stage) { return isVectorizable(stage, var); });
}

void pickLanes(const Planner &planner, const TilingRules &rules, Tiling &tiling) {
  SmallVector<Var> loops{nullptr};
  SmallVector<Candidate> candidates{{"none", tiling.along ? kNextBest : 1}};
  for (Var var : rules.loops) {
    if (!rules.allowsLanes || rules.keepsOrder || !canTakeLanes(rules.stages, var))
      continue;
    loops.push_back(var);
    candidates.push_back({var->name.str(), var == tiling.along          ? 1
                                           : var == tiling.loops.back() ? kNextBest
                                                                        : kNever});
  }
  tiling.along = loops[planner.choices.pick((rules.prefix + "lanes").str(), candidates)];
  tiling.lanes = tiling.along ? kLanes : 1;
}

void pickCopies(const Planner &planner, const TilingRules &rules, Tiling &tiling) {
  int64_t most = std::max(std::min(4 * kMaxTileCost / costOfPoint(rules.stages), kMaxCopies),
                          tiling.countCopies());
  auto suggested = llvm::map_to_vector(rules.loops, [&](Var var) { return tiling.copiesOf(var); });
  SmallVector<Numbers> legal;
  SmallVector<Candidate> candidates{{llvm::json::Array(suggested), 1}};
  for (auto [place, var, own] : llvm::enumerate(rules.loops, suggested)) {
    int64_t tiles = llvm::divideCeilSigned(estimate(var->extent), tiling.widthOf(var));
    // Copies along any loop but the innermost would change the order.
    legal.push_back(
        {.most = rules.keepsOrder && var != rules.loops.back() ? 1 : std::clamp(tiles, own, most)});
    auto other = suggested;
    for (int64_t copies : {2 * own, own / 2}) {
      other[place] = copies;
      if (copies >= 1 && copies <= legal.back().most && tiling.countCopies() / own * copies <= most)
        candidates.push_back({llvm::json::Array(other), kNextBest});
    }
  }
  for (auto [var, copies] :
       llvm::zip_equal(rules.loops, planner.choices.pickNumbers((rules.prefix + "copies").str(),
                                                                legal, most, candidates)))
    tiling.copies[var] = copies;
}

} // namespace

int64_t Tiling::spanOf(Var var) const {
  int64_t span = sizeOf(var);
  for (auto [loop, tiles] : block)
    span *= loop == var ? tiles : 1;
  return span;
}

SmallVector<Tiling::Digit> Tiling::getDigits(Program &program) const {
  SmallVector<Digit> digits;
  for (Var var : loops)
    digits.push_back({var, program.ceilDiv(var->extent, spanOf(var)), spanOf(var)});
  for (auto [var, tiles] : block)
    digits.push_back({var, tiles, sizeOf(var)});
  llvm::erase_if(digits, [](const Digit &digit) { return digit.count == 1; });
  return digits;
}

int64_t Tiling::countCopies() const {
  int64_t count = 1;
  for (Var var : loops)
    count *= copiesOf(var);
  return count;
}

Index Tiling::countTiles(Program &program) const {
  Index count = 1;
  for (const Digit &digit : getDigits(program))
    count = program.multiply(count, digit.count);
  return count;
}

int64_t Tiling::estimateTiles() const {
  return std::max<int64_t>(llvm::divideCeilSigned(estimatePoints(loops), lanes * countCopies()), 1);
}

Index countPoints(Program &program, ArrayRef<Var> loops) {
  return Tiling{SmallVector<Var>(loops)}.countTiles(program);
}

int64_t vectorWidthAt(Type element, const Index &address) {
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() != 8 * bytesOf(element))
    return 1;
  int64_t width = std::clamp<int64_t>(kVectorBytes / bytesOf(element), 1, kLanes);
  while (!(address - address.getOffset()).isMultipleOf(width))
    width /= 2;
  return width;
}

bool isAlignedAlong(Program &program, const AccessPattern &access, Var var,
                    ArrayRef<Var> unrolled) {
  if (access.strideOf(program, var) > kLanes)
    return false;
  Substitution tile;
  for (Var other : unrolled)
    tile[other] = 0;
  Index origin = tile[var] = Index(program.makeLoop(program.ceilDiv(var->extent, kLanes))) * kLanes;
  Index first = program.substitute(access.address, tile);
  tile[var] = origin + (kLanes - 1);
  return (program.substitute(access.address, tile) - first).getConstant() &&
         vectorWidthAt(access.element, first) > 1;
}

Tiling tileAlong(Program &program, ArrayRef<Var> loops, const AccessPattern &access,
                 ArrayRef<Stage> stages) {
  Tiling tiling{access.sort(program, loops)};
  int64_t cost = costOfPoint(stages);

  // A short loop inside the lanes, over the colours of a pixel or the halves of a byte, is
  // unrolled.
  SmallVector<Var> unrolled;
  auto unroll = [&](Var var) {
    int64_t extent = var->extent.getConstant().value_or(0);
    if (extent < 1 || extent >= kLanes || tiling.countCopies() * extent > kLanes ||
        cost * extent > kMaxTileCost)
      return false;
    tiling.copies[var] = extent;
    unrolled.push_back(var);
    return true;
  };
  for (Var var : tiling.loops)
    if (!access.address.dependsOn(var))
      unroll(var);
  for (Var var : llvm::reverse(tiling.loops)) {
    if (llvm::is_contained(unrolled, var) || unroll(var))
      continue;
    if (estimate(var->extent) >= kLanes && isAlignedAlong(program, access, var, unrolled) &&
        canTakeLanes(stages, var)) {
      tiling.along = var;
      tiling.lanes = kLanes;
    }
    break;
  }
  return tiling;
}

void shareLoads(Program &program, Tiling &tiling, ArrayRef<const Node *> roots,
                int64_t fewestTiles) {
  AccessPattern largest = largestLoad(program, roots);
  SmallVector<Var> vars;
  largest.address.collectVars(vars);
  // What stays the same along the fastest loop is fetched once for a whole subgroup anyway.
  Var fastest = largest.fastestOf(program, vars);
  auto loads = llvm::filter_to_vector(loadsUnder(roots), [&](const Access &load) {
    return load.load->dependsOn(fastest) && load.load->operands.empty();
  });
  if (loads.empty())
    return;
  std::pair<Var, int64_t> best{};
  double lowest = 0.75;
  for (Var var : llvm::reverse(tiling.loops)) {
    int64_t copies = std::min(kLanes, estimate(var->extent));
    if (tiling.sizeOf(var) > 1 || var == fastest || tiling.estimateTiles() < fewestTiles * copies ||
        costOf(roots) * tiling.countCopies() * copies > kMaxTileCost)
      continue;
    double share = shareOfLoads(program, loads, var, copies);
    if (share < lowest)
      std::tie(lowest, best) = std::pair(share, std::pair(var, copies));
  }
  if (best.first)
    tiling.copies.insert(best);
}

Tiling pickTiling(const Planner &planner, const TilingRules &rules, Tiling suggested) {
  if (!rules.keepsOrder) {
    auto namesOf = [](ArrayRef<Var> loops) {
      return llvm::map_to_vector(loops, [](Var var) { return var->name; });
    };
    SmallVector<size_t> order =
        planner.choices.pickOrder((rules.prefix + "order").str(), namesOf(rules.loops),
                                  {{llvm::json::Array(namesOf(suggested.loops)), 1}});
    suggested.loops = llvm::map_to_vector(order, [&](size_t place) { return rules.loops[place]; });
  }
  pickLanes(planner, rules, suggested);
  pickCopies(planner, rules, suggested);
  return suggested;
}

} // namespace pleat::schedule::grid
