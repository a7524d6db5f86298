#include "Plan/Cpu/Nest.h"

#include "Algorithms/Extremes.h"
#include "Algorithms/Narrowing.h"
#include "Analysis/Reordering.h"
#include "Analysis/Shuffles.h"
#include "Analysis/Strides.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/NestCost.h"
#include "Plan/Cpu/Prefetching.h"
#include "Support/Elements.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kMostLanes = 64, kMostCopies = 32, kMostTransposedLanes = 16;
/// Bounds the instructions of a tile, and so the time to compile it.
constexpr double kMostTileInstructions = 2048;
/// The arithmetic of a larger tile is too long to gain from more copies.
constexpr int64_t kUsefulTileCost = 256;
/// The rows that a streamed reduction reads side by side. Prefetchers follow that many.
constexpr int64_t kStreams = 8;
/// The points of the lanes' loop that a large transposition covers before it moves across.
constexpr int64_t kTransposedBlock = 64;
/// The model must promise this much for the source's order, or a register's width, to be given up.
constexpr double kDoubt = 1.05;
/// With so many points along the lanes for each of the others, threads share the lanes' loop.
constexpr int64_t kColumnsPerRow = 8;
/// Beside a longer sum, adding up its lanes takes no time.
constexpr int64_t kMostShortSum = 256;
/// Threads have enough blocks to stay level with so many.
constexpr int64_t kEnoughBlocks = 64;
/// A math function is one long chain of steps. A core is kept busy if so many chains alternate.
constexpr int64_t kChains = 4;

class NestPlanner {
public:
  NestPlanner(const Planning &planning, const Stage &stage, Choices &choices)
      : planning(planning), stage(stage), choices(choices), model(planning, stage),
        loops(llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))),
        isFar(model.countBytes() > real(planning.target().l2Bytes)), nest{stage} {}

  Nest plan() {
    chooseLanes();
    chooseUnrolling();
    chooseOrder();
    chooseBlocks();
    nest.cycles = model.cycles(nest.tile, nest.stage.parallel, nest.block, nest.streamedRows);
    if (StoreLeads leads = findStoreLeads(planning, nest.stage, nest.tile);
        pickPrefetch(choices, !leads.empty(), planning.core().prefetchesStores))
      nest.leads = leads;
    if (planning.positions.empty() && !stage.parallel.empty())
      chooseThreads();
    return nest;
  }

private:
  using Priced = std::pair<Tile, double>;

  bool reducesAlong(Var var) const { return llvm::is_contained(stage.reduction, var); }
  Tile withDots(Var var) const;
  Tile withLanes(Var var, bool isScalable) const;
  bool isOneChain(const Tile &tile);
  SmallVector<Var> withInnermost(Var var) const;
  int64_t mostCopiesOf(Var var, const Tile &tile) const;
  bool mayStream(const Tile &tile) const;
  int64_t fitAccumulators(const Tile &tile) const;
  bool maySumTogether(const Tile &tile) const;
  Tile sumTogether(Tile tile) const;
  SmallVector<Priced, 0> listUnrollings(Tile tile);
  double priceLanes(const Tile &tile) {
    return llvm::min_element(listUnrollings(tile), llvm::less_second())->second;
  }
  void chooseLanes();
  void chooseUnrolling();
  void chooseOrder();
  void chooseBlocks();
  void chooseThreads();

  const Planning &planning;
  const Stage &stage;
  Choices &choices;
  NestCost model;
  SmallVector<Var> loops;
  /// Of the tile whose lanes the model has.
  int64_t mostCopies = 1;
  bool isFar;
  Nest nest;
};

/// With the fastest instruction for a sum of products of narrow integers along `var`, or no lanes.
Tile NestPlanner::withDots(Var var) const {
  const Target &target = planning.target();
  std::optional<Combiner> sum =
      reducesAlong(var) && stage.accumulators.size() == 1
          ? matchCombiner(stage, stage.accumulators.front(), planning.options)
          : std::nullopt;
  if (!sum || !stage.accumulators.front().update->is<arith::AddIOp>())
    return {};
  Tile best;
  SmallVector<const Node *> addends = listAddends(sum->term);
  auto rateOf = [](const MultiplyInstruction &row) { return row.countFields() / row.cost; };
  for (const MultiplyInstruction &row : target.core->multiplies) {
    Tile tile{.lane = var, .lanes = target.vectorBits / row.first.bits, .dot = &row};
    if (row.countFields() == 1 || tile.lanes > model.extentOf(var) ||
        (best.dot && rateOf(row) < rateOf(*best.dot)))
      continue;
    for (const Node *addend : addends)
      if (std::optional<Multiply> multiply = findExactMultiply(addend, row, target))
        tile.products.push_back(*multiply);
    if (tile.products.size() == addends.size())
      best = tile;
  }
  return best;
}

/// Fills a register with the narrowest element in memory, unless the widest then takes too many.
Tile NestPlanner::withLanes(Var var, bool isScalable) const {
  int64_t widest = model.widestBytes(var), registerBytes = planning.target().vectorBits / 8;
  int64_t lanes = registerBytes /
                  std::max(model.narrowestBytes(var), widest / (stage.reduction.empty() ? 4 : 2));
  auto enough = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(model.extentOf(var)));
  if (isScalable)
    return {var, std::clamp(enough, registerBytes / widest, lanes), {}, planning.program.vscale};
  if (Tile tile = withDots(var); tile.dot)
    return tile;
  return {var, std::max<int64_t>(std::min(lanes, enough), 2)};
}

/// Whether the stage maps one register at a time through one math function, along a loop that suits
/// several.
bool NestPlanner::isOneChain(const Tile &tile) {
  model.setLanes(tile);
  int64_t extent = model.extentOf(tile.lane), lanes = kChains * tile.lanes;
  return stage.reduction.empty() && !model.across && lanes <= kMostLanes &&
         tile.lanes * model.widestBytes(tile.lane) * 8 == planning.target().vectorBits &&
         tile.lane->extent.getConstant() && (extent % lanes == 0 || extent > 16 * lanes) &&
         llvm::count_if(reachableFrom(stage.getRoots()), [&](const Node *node) {
           return node->name && node->dependsOn(tile.lane) && costOf(*node->name) >= kMathCost;
         }) == 1;
}

/// An order of the parallel loops. Null gives the source's.
SmallVector<Var> NestPlanner::withInnermost(Var var) const {
  SmallVector<Var> order = stage.parallel;
  if (auto *place = llvm::find(order, var); place != order.end())
    std::rotate(place, place + 1, order.end());
  return order;
}

int64_t NestPlanner::mostCopiesOf(Var var, const Tile &tile) const {
  // Unrolling any reduction loop but the innermost changes the order of its points.
  if (reducesAlong(var) && !reducesAlong(tile.lane) && var != stage.reduction.back())
    return 1;
  return std::clamp<int64_t>(model.extentOf(var) / (var == tile.lane ? tile.lanes : 1), 1,
                             kMostCopies);
}

bool NestPlanner::mayStream(const Tile &tile) const {
  return !stage.reduction.empty() && tile.lane && !reducesAlong(tile.lane) &&
         llvm::all_of(stage.stores, [](const Store &store) { return store.guards.empty(); });
}

/// The longest block of the lanes' loop whose accumulators take half of the first cache.
int64_t NestPlanner::fitAccumulators(const Tile &tile) const {
  int64_t bytes = bytesOf(stage.accumulators.front().self->type) * std::ssize(stage.accumulators);
  for (Var var : stage.parallel)
    bytes *= var == tile.lane ? 1 : tile.sizeOf(var);
  return levelStep(tile.lane->extent, planning.target().l1Bytes / 2 / bytes,
                   tile.sizeOf(tile.lane));
}

/// Whether the lanes are those of a sum of floats or of dots, whose results lie along the last
/// loop.
bool NestPlanner::maySumTogether(const Tile &tile) const {
  return reducesAlong(tile.lane) && !tile.isScalable() && stage.accumulators.size() == 1 &&
         (tile.dot || stage.accumulators.front().update->is<arith::AddFOp>()) &&
         !stage.parallel.empty() && model.extentOf(tile.lane) <= kMostShortSum &&
         isVectorizable(stage, stage.parallel.back()) &&
         llvm::all_of(stage.stores, [&](const Store &store) {
           Index address = planning.program.addressOf(*store.buffer, store.indices);
           return address.strideOf(stage.parallel.back()) == 1;
         });
}

Tile NestPlanner::sumTogether(Tile tile) const {
  if (!maySumTogether(tile))
    return tile;
  int64_t copies = tile.copiesOf(stage.parallel.back());
  tile.halvesSums =
      copies > 1 && copies <= tile.countSums() && llvm::has_single_bit<uint64_t>(copies);
  tile.together = tile.halvesSums ? stage.parallel.back() : nullptr;
  return tile;
}

/// Copies along the lanes, each with copies along one other loop or none. Short sums may have two.
SmallVector<NestPlanner::Priced, 0> NestPlanner::listUnrollings(Tile tile) {
  model.setLanes(tile);
  mostCopies =
      std::clamp<int64_t>(std::llround(kMostTileInstructions / model.countInstructions()), 4, 64);
  if (choices.isRecalled())
    return {{tile, 1}};
  SmallVector<Priced, 0> priced;
  double doubt = 1;
  auto add = [&](const Tile &each) {
    int64_t copies = 1;
    for (auto [var, count] : each.unroll)
      copies *= count <= mostCopiesOf(var, each) ? count : mostCopies + 1;
    if (copies > mostCopies)
      return;
    double cycles = model.cycles(sumTogether(each), stage.parallel, 0, 0);
    if (isFar && mayStream(each))
      cycles =
          std::min(cycles, model.cycles(each, stage.parallel, fitAccumulators(each), kStreams));
    if (isFar && model.across && stage.reduction.empty())
      cycles = std::min(cycles, kDoubt * model.cycles(each,
                                                      withInnermost(followSources(
                                                          planning.program, stage, stage.parallel)),
                                                      0, 0));
    priced.emplace_back(each, cycles * doubt);
  };
  add(tile);
  if (!tile.lane)
    return priced;

  // A transposition takes a square, or all of a short loop.
  SmallVector<int64_t> sides{1};
  if (model.across) {
    int64_t extent = model.extentOf(model.across);
    sides = {std::min(tile.lanes, kMostTransposedLanes), kMinTransposedRun, extent};
    if (extent > 2 * sides.front() || !model.across->extent.getConstant())
      sides.pop_back();
  }
  for (int64_t side : llvm::SmallSetVector<int64_t, 4>(llvm::from_range, sides)) {
    // Half a square is worth its narrower accesses only where arithmetic needs the registers.
    doubt =
        side < std::min(sides.front(), model.extentOf(model.across ? model.across : tile.lane)) &&
                model.innerCost() <= kMostTransposedLanes
            ? 1.4
            : 1;
    Tile base = tile;
    if (model.across)
      base.unroll[model.across] = side;
    for (int64_t vectors : {1, 2, 3, 4, 6, 8}) {
      if (vectors > mostCopiesOf(tile.lane, tile) ||
          (vectors > 1 && side * vectors * model.innerCost() > kUsefulTileCost))
        break;
      base.unroll[tile.lane] = vectors;
      add(base);
      for (Var var : loops) {
        if (var == tile.lane || var == model.across)
          continue;
        for (int64_t copies = 2; copies <= std::min<int64_t>(mostCopiesOf(var, tile), 8) &&
                                 side * vectors * copies * model.innerCost() <= kUsefulTileCost;
             ++copies) {
          if (!llvm::has_single_bit<uint64_t>(copies) && model.extentOf(var) % copies != 0 &&
              model.extentOf(var) > 4 * copies)
            continue;
          Tile both = base;
          both.unroll[var] = copies;
          add(both);
          if (!maySumTogether(tile) || var == stage.parallel.back() || reducesAlong(var))
            continue;
          for (int64_t results : {2, 4}) {
            both.unroll[stage.parallel.back()] = results;
            add(both);
          }
        }
      }
    }
  }
  return priced;
}

void NestPlanner::chooseLanes() {
  bool hasScalable = planning.program.vscale != 1,
       mayReorder = hasCombiners(stage, planning.options);
  // Each way to fill the lanes of a loop, with its cost.
  SmallVector<SmallVector<Priced, 3>, 0> ways;
  SmallVector<Candidate> candidates;
  // Where costs tie, an inner loop wins.
  for (Var var : llvm::reverse(loops)) {
    if ((reducesAlong(var) && !mayReorder) || model.extentOf(var) < 2 ||
        !isVectorizable(stage, var))
      continue;
    SmallVector<Priced, 3> &own = ways.emplace_back();
    if (hasScalable) {
      Tile tile = withLanes(var, true);
      own.emplace_back(tile, priceLanes(tile));
    }
    Tile tile = withLanes(var, false);
    double cycles = priceLanes(tile);
    // Only a transposition, which scalable vectors must gather, is worth a fixed length.
    bool isTransposed = model.across && estimate(model.across->extent) > kMaxFields;
    own.emplace_back(tile, hasScalable && !isTransposed ? kNever : cycles);
    bool isWide = tile.lanes * model.widestBytes(var) * 8 > planning.target().vectorBits;
    if (bool isShort = (isWide && maySumTogether(tile)) || (model.extentOf(var) % tile.lanes != 0 &&
                                                            model.extentOf(var) < 4 * tile.lanes);
        !hasScalable && !tile.dot && tile.lanes > 2 &&
        (isShort || (model.across && tile.lanes > kMostTransposedLanes))) {
      tile.lanes = isShort ? tile.lanes / 2 : kMostTransposedLanes;
      own.emplace_back(tile, priceLanes(tile));
    }
    candidates.push_back({var->name, llvm::min_element(own, llvm::less_second())->second});
  }
  candidates.push_back({"none", priceLanes({})});
  size_t chosen = choices.pick("lanes", candidates);
  if (chosen == ways.size())
    return;
  ArrayRef<Priced> own = ways[chosen];
  if (hasScalable &&
      choices.pick("vectors", {{"scalable", own[0].second}, {"fixed", own[1].second}}) == 0) {
    nest.tile = own[0].first;
    return;
  }
  own = own.drop_front(hasScalable);
  SmallVector<Candidate> widths;
  bool alternates = !hasScalable && isOneChain(own[0].first);
  int64_t widest = std::min((alternates ? kChains : 2) * own[0].first.lanes, kMostLanes);
  for (int64_t lanes = widest; lanes >= 2; lanes /= 2) {
    const Priced *known =
        llvm::find_if(own, [&](const Priced &each) { return each.first.lanes == lanes; });
    double cost = hasScalable ? 1 : own[0].second;
    widths.push_back({lanes, known != own.end()                ? (hasScalable ? 1 : known->second)
                             : alternates && lanes == widest   ? cost / kDoubt
                             : lanes == own[0].first.lanes / 2 ? cost * kDoubt
                                                               : kNever});
  }
  nest.tile = own[0].first;
  nest.tile.lanes = widest >> choices.pick("width", widths);
  if (nest.tile.lanes != own[0].first.lanes)
    nest.tile.dot = nullptr;
}

void NestPlanner::chooseUnrolling() {
  SmallVector<Candidate> candidates;
  for (const auto &[tile, cycles] : listUnrollings(nest.tile))
    candidates.push_back(
        {llvm::json::Array(llvm::map_to_vector(loops, [&](Var var) { return tile.copiesOf(var); })),
         cycles});
  auto legal = llvm::map_to_vector(
      loops, [&](Var var) { return Numbers{.most = mostCopiesOf(var, nest.tile)}; });
  for (auto [var, copies] :
       llvm::zip_equal(loops, choices.pickNumbers("unroll", legal, mostCopies, candidates)))
    nest.tile.unroll[var] = copies;
  nest.tile = sumTogether(nest.tile);
}

void NestPlanner::chooseOrder() {
  auto namesOf = [](ArrayRef<Var> order) {
    return llvm::map_to_vector(order, [](Var var) { return var->name; });
  };
  SmallVector<Candidate> candidates;
  for (Var innermost : llvm::reverse(stage.parallel)) {
    if (innermost != stage.parallel.back() &&
        model.extentOf(innermost) <= nest.tile.sizeOf(innermost))
      continue;
    SmallVector<Var> order = withInnermost(innermost);
    candidates.push_back(
        {llvm::json::Array(namesOf(order)),
         model.cycles(nest.tile, order, 0, 0) * (candidates.empty() ? 1 : kDoubt)});
  }
  if (stage.parallel.size() > 1)
    nest.stage.parallel =
        llvm::map_to_vector(choices.pickOrder("order", namesOf(stage.parallel), candidates),
                            [&](size_t position) { return stage.parallel[position]; });
}

void NestPlanner::chooseBlocks() {
  const Tile &tile = nest.tile;
  if (!tile.lane || reducesAlong(tile.lane))
    return;
  int64_t unit = tile.sizeOf(tile.lane), extent = model.extentOf(tile.lane);
  if (mayStream(tile)) {
    SmallVector<Candidate> candidates{{0, model.cycles(tile, nest.stage.parallel, 0, 0)}};
    int64_t rows = model.extentOf(stage.reduction.front());
    for (int64_t streams : {kStreams, kStreams / 2, 2 * kStreams})
      if (isFar && streams < rows && extent > unit)
        candidates.push_back(
            {streams, model.cycles(tile, nest.stage.parallel, fitAccumulators(tile), streams) *
                          (streams == kStreams ? 1 : kDoubt)});
    nest.streamedRows =
        choices.pickNumber("stream", {0, std::min<int64_t>(rows, 1024)}, candidates);
    nest.block = nest.streamedRows ? fitAccumulators(tile) : 0;
  } else if (stage.parallel.size() > 1 && !tile.isScalable()) {
    Numbers legal{0, extent, unit};
    bool isLarge = model.across && model.extentOf(model.across) > kTransposedBlock &&
                   extent > 2 * kTransposedBlock && tile.lane == nest.stage.parallel.back();
    auto block = static_cast<int64_t>(llvm::alignTo(kTransposedBlock, unit));
    SmallVector<int64_t> others;
    if (model.across && isFar)
      others = {0, block, block / 2, 2 * block, 4 * block};
    nest.block = choices.pickNumber(
        "block", legal, preferring(isLarge && block <= extent ? block : 0, others, legal));
  }
}

/// The outermost loops, a tile at a time: as few as keep many threads level.
void NestPlanner::chooseThreads() {
  Program &program = planning.program;
  Index cycles = scaleCycles(program, nest.cycles, loops);
  bool isWorthy = countPieces(planning, cycles) > 1;
  SmallVector<Candidate> candidates{{"none", isWorthy ? 2 : 1.0}};
  Indices blocks{1};
  double left = nest.cycles;
  bool isEnough = false;
  for (Var var : nest.stage.parallel) {
    blocks.push_back(
        program.multiply(blocks.back(), program.ceilDiv(var->extent, nest.tile.sizeOf(var))));
    bool isPast = isEnough;
    left /= ceilDiv(model.extentOf(var), nest.tile.sizeOf(var));
    isEnough |= var == nest.stage.parallel.back() || left <= real(planning.core().pieceCycles) ||
                blocks.back().getRange().low >= kEnoughBlocks;
    // Small work is worth a try only near the limit.
    double cost = isWorthy ? 1 : real(2 * planning.core().pieceCycles) / nest.cycles;
    candidates.push_back({var->name, isEnough && !isPast && planning.mayThread ? cost : kNever});
  }
  // A product with far more columns than rows is shared by columns, and what follows it should be
  // too.
  Var lane = nest.tile.lane;
  if (lane && lane == nest.stage.parallel.back() && nest.stage.parallel.size() > 1 &&
      lane->extent.getConstant()) {
    int64_t columns = model.extentOf(lane), rows = estimatePoints(stage.parallel) / columns;
    bool isApt = isWorthy && columns > kColumnsPerRow * rows &&
                 columns >= 2 * nest.tile.sizeOf(lane) && nest.stage.parallel.size() > 2;
    candidates.push_back({"lanes", !planning.mayThread ? kNever : isApt ? 1 / kDoubt : 3});
    blocks.push_back(program.ceilDiv(lane->extent, nest.tile.sizeOf(lane)));
  }
  size_t chosen = choices.pick("threads", candidates);
  bool sharesLanes = chosen > nest.stage.parallel.size();
  nest.sharedLoops = sharesLanes
                         ? SmallVector<Var>{lane}
                         : SmallVector<Var>(ArrayRef(nest.stage.parallel).take_front(chosen));
  // Narrower pieces would read less of each row at a time.
  if (chosen)
    nest.work = planWorkload(planning, choices, cycles, blocks[chosen],
                             nest.streamedRows || sharesLanes ? 1 : 4);
}

} // namespace

Nest planNest(const Planning &planning, Stage stage, Choices &choices) {
  Program &program = planning.program;
  stage = mergeContiguousLoops(program, unrollSmallReduction(program, std::move(stage)));
  stage = findExtremesAsIntegers(program, narrowIntegers(program, stage));
  return NestPlanner(planning, stage, choices).plan();
}

} // namespace pleat::schedule
