#include "Plan/Cpu/NestCost.h"

#include "Analysis/Lookups.h"
#include "Analysis/Shuffles.h"
#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

// These are fitted to the trials of `pleat tune` on drawn shapes: see docs/reference/plans.md.

/// The instructions of a loop and of an address that has a register of its own, and the cycles to
/// start a loop.
constexpr double kLoopInstructions = 0.7, kAddressInstructions = 3.7, kLoopEntryCycles = 0.56;
/// What a shift of narrow lanes costs more if its amount is no constant.
constexpr double kVariableShiftCost = 2;
/// The share of the shuffles that end a sum, which the next tile does not hide.
constexpr double kHorizontalShare = 0.34;
/// Of two waits that overlap, this share of the shorter remains: for a sum, and for memory.
constexpr double kBesideLatency = 0.18, kBesideMemory = 0.22;
/// How often a spilled register is loaded and stored, in a reduction and in a map.
constexpr double kSpillAccesses = 3.7, kMapSpillAccesses = 2.6;
/// A formula needs a register for so many ops, and for this share of what its copies have in
/// common.
constexpr double kOpsPerRegister = 2.1, kSharedAlive = 0.42;
/// Longer code takes longer to compile, and crowds the cache of decoded instructions.
constexpr double kCrowdingInstructions = 2500;
/// What an access costs that finds its set of the first cache full.
constexpr double kConflictCycles = 5, kCacheWays = 8;
/// A prefetcher follows so many runs of memory, bridges such gaps, and needs so many bytes to get
/// going on a run of loads, and of stores.
constexpr double kFollowedRuns = 16, kBridgedBytes = 256, kLoadRunUp = 380, kStoreRunUp = 120;
/// One run alone leaves a share of the bandwidth idle, and each past a few costs a little.
constexpr double kIdleBandwidth = 0.23, kEasyRuns = 2.5, kUnfollowedShare = 0.0036;
/// A prefetcher follows each load by itself, and so does worse with one that hops from row to row.
constexpr double kHoppingLoads = 1.1;
/// A load waits for any store whose address has the same low bits, as those of rows a page apart
/// do.
constexpr double kAliasingStores = 1.15;
/// A line that is stored to comes and goes.
constexpr double kStoredTraffic = 2;
/// The share of a cache's rate that a nest gets.
constexpr double kTrafficShare = 0.72;
/// Bounds that keep the model's own arithmetic small.
constexpr double kMostCounted = 512;

uint64_t bitOf(size_t position) { return uint64_t(1) << std::min<size_t>(position, 63); }

/// The time of two things that overlap, but for `share` of the shorter.
double overlap(double first, double second, double share) {
  return std::max(first, second) + share * std::min(first, second);
}

/// The memory that an access touches in a box of points.
struct Footprint {
  /// Separate runs of whole cache lines, and the bytes of each.
  double runs = 1, length = 0;
  /// The bytes of a cache that they shut others out of.
  double room = 0;
  /// The runs as a prefetcher sees them, and their length.
  double streams = 1, streamLength = 0;

  double bytes() const { return runs * length; }
};

Footprint measureFootprint(ArrayRef<int64_t> strides, ArrayRef<int64_t> box, int64_t elementBytes,
                           const Target &target) {
  SmallVector<std::pair<int64_t, int64_t>, 8> steps;
  for (auto [stride, points] : llvm::zip_equal(strides, box))
    if (stride != 0 && points > 1)
      steps.emplace_back(std::abs(stride) * elementBytes, points);
  llvm::sort(steps);
  Footprint footprint{.length = real(elementBytes), .streamLength = real(elementBytes)};
  double line = real(target.cacheLineBytes), pitch = 0, reach = 0;
  int64_t alignment = 0;
  for (auto [step, points] : steps) {
    if (footprint.streams == 1 && real(step) <= footprint.streamLength + kBridgedBytes)
      footprint.streamLength += real(step) * real(points - 1);
    else
      footprint.streams *= real(points);
    if (pitch == 0 && real(step) <= std::max(footprint.length, line)) {
      footprint.length += real(step) * real(points - 1);
    } else if (pitch != 0 && real(step) <= reach) {
      footprint.runs += real(step) / pitch * real(points - 1);
      reach += real(step) * real(points - 1);
    } else {
      footprint.runs *= real(points);
      pitch = real(step) * real(points) / footprint.runs;
      reach = real(step) * real(points);
      alignment |= step;
    }
  }
  footprint.length = std::ceil(footprint.length / line) * line;
  footprint.room = footprint.runs * roomOfRun(target, footprint.length, alignment);
  return footprint;
}

} // namespace

NestCost::NestCost(const Planning &planning, const Stage &stage)
    : planning(planning), stage(stage),
      loops(llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))),
      nodes(reachableFrom(stage.getRoots())), mayOverlap(stage.isIdempotent()) {
  for (Var var : loops)
    extents.push_back(std::max<int64_t>(extentOf(var), 1));
  for (const Node *node : nodes)
    for (const Index &guard : node->guards)
      for (auto [position, var] : llvm::enumerate(loops))
        guarded |= guard.dependsOn(var) ? bitOf(position) : 0;
  SmallVector<const Node *> updates, results;
  for (const Accumulator &accumulator : stage.accumulators) {
    updates.push_back(accumulator.update);
    results.push_back(accumulator.init);
    if (isa<FloatType>(accumulator.self->type))
      chainLatency = planning.core().latency;
  }
  for (const Store &store : stage.stores)
    results.push_back(store.value);
  describe(bodies[0], updates, /*hasStores=*/false);
  describe(bodies[!updates.empty()], results, /*hasStores=*/true);
}

int64_t NestCost::extentOf(Var var) const {
  return var->extent.ratioTo(planning.program.vscale).value_or(estimate(var->extent));
}

int64_t NestCost::widestBytes(Var var) const {
  int64_t widest = 1;
  for (const Node *node : nodes)
    if (node->dependsOn(var) && !node->type.isIndex())
      widest = std::max(widest, bytesOf(node->type));
  for (const Store &store : stage.stores)
    widest = std::max(widest, bytesOf(store.buffer->element));
  return widest;
}

int64_t NestCost::narrowestBytes(Var var) const {
  int64_t narrowest = widestBytes(var);
  for (const Walk &walk : bodies[0].walks)
    if (walk.base.dependsOn(var))
      narrowest = std::min(narrowest, bytesOf(walk.buffer->element));
  return narrowest;
}

void NestCost::addWalk(Body &body, const Access &access) {
  Program &program = planning.program;
  Index address = program.addressOf(access), base = address - address.getOffset();
  bool isGather = access.load && !access.load->operands.empty();
  for (Walk &walk : body.walks) {
    if (walk.buffer == access.buffer && walk.base == base && !isGather &&
        !walk.load == !access.load) {
      walk.offsets.push_back(address.getOffset());
      walk.overlaps = true;
      return;
    }
  }
  Walk &walk =
      body.walks.emplace_back(Walk{access.buffer, base, {address.getOffset()}, {}, access.load});
  for (auto [var, extent] : llvm::zip_equal(loops, extents)) {
    std::optional<Index> slope = program.slope(address, var);
    int64_t stride = slope ? estimateStride(*slope)
                           : estimateStride(program.substitute(address, {{var, extent}}) -
                                            program.substitute(address, {{var, 0}})) /
                                     extent |
                                 1;
    if (!slope || !slope->getConstant())
      walk.unknownStrides |= bitOf(walk.strides.size());
    // A computed index may go anywhere in its dimension.
    for (size_t number = 0; isGather && number < access.load->dims.size(); ++number)
      if (stride == 0 && access.load->operands[number]->dependsOn(var))
        stride = estimateStride(access.buffer->strides[access.load->dims[number]]);
    walk.strides.push_back(stride);
  }
  for (auto [first, stride] : llvm::enumerate(walk.strides))
    for (auto [second, other] : llvm::enumerate(walk.strides))
      walk.overlaps |=
          first != second && stride > 0 && other >= stride && other / stride < extents[first];
}

void NestCost::describe(Body &body, ArrayRef<const Node *> roots, bool hasStores) {
  body.cost += costOf(roots);
  DenseMap<const Node *, uint64_t> sets;
  for (const Node *node : reachableFrom(roots)) {
    uint64_t set = node->kind == Node::Accumulator ? ~uint64_t(0) : 0;
    for (Var var : node->vars)
      set |= bitOf(positionOf(var));
    for (const Node *operand : node->operands)
      set |= sets[operand];
    sets[node] = set;
    if (node->kind == Node::Load)
      addWalk(body, {node->buffer, node->indices, node});
    if (node->is<arith::ShRUIOp, arith::ShRSIOp>() && loadsUnder(node->operands[1]).empty())
      body.shifting.append(node->operands[1]->vars);
    // A sum takes in a product that has as many copies.
    bool isFused =
        planning.target().hasFMA && node->is<arith::AddFOp>() &&
        llvm::any_of(node->operands, [&](const Node *each) {
          return each->is<arith::MulFOp>() &&
                 (sets[each] == set || (!hasStores && each->vars.size() == loops.size()));
        });
    if (isFused || !set)
      continue;
    int cost = node->name ? costOf(*node->name)
                          : node->kind == Node::Choose || node->kind == Node::Position;
    bool multiplies = cost > 1 || node->is<arith::MulFOp, arith::MulIOp>();
    (multiplies ? body.multiplies : body.arithmetic)[set] += cost;
  }
  if (hasStores)
    for (const Store &store : stage.stores)
      addWalk(body, {store.buffer, store.indices, nullptr});
}

/// May choose `across`.
void NestCost::priceWalk(Walk &walk, const Tile &tile) {
  bool isGather = walk.load && llvm::any_of(walk.load->operands, [&](const Node *operand) {
                    return operand->dependsOn(tile.lane);
                  });
  std::optional<Index> slope = planning.program.slope(walk.base, tile.lane);
  double oneByOne = 1.5 * real(tile.lanes) / registersPerValue;
  int64_t stride = slope ? slope->getConstant().value_or(Range::kUnbounded) : 0;
  bool isNear = stride > 1 && stride <= (isScalable ? kMaxFields : kMaxShuffledStride);
  walk.isVector = isGather || slope != 0;
  // Each index of a gather has to leave its vector first.
  walk.cost = walk.transposedCost = !slope || isGather            ? 3 * oneByOne
                                    : stride == 0 || stride == 1  ? 1
                                    : stride == -1 && !isScalable ? 2
                                    : isNear && walk.load         ? real(2 * stride - 1)
                                                                  : oneByOne;
  if (isGather && !isScalable && tile.lanes % kLookupEntries == 0 &&
      findLookups(walk.load, tile.lane, planning.target()).contains(walk.load))
    walk.cost = walk.transposedCost = 3;
  if (!slope || isGather || std::abs(stride) <= 1 || (isScalable && !isNear))
    return;
  for (Var var : loops) {
    // Unrolling any reduction loop but the innermost changes the order of its points.
    bool mayUnroll = positionOf(var) < stage.parallel.size() || lane >= stage.parallel.size() ||
                     var == loops.back();
    if (walk.base.strideOf(var) == 1 && (!across || across == var) && mayUnroll &&
        (isNear ? var->extent == stride : estimate(var->extent) >= kMinTransposedRun)) {
      across = var;
      // Where all else is equal, transposing loads beats transposing stores.
      walk.transposedCost = (isNear && stride < kMinTransposedRun ? 2 : 4) + (walk.load ? 0 : 0.5);
      return;
    }
  }
}

void NestCost::setLanes(const Tile &tile) {
  const Target &target = planning.target();
  lane = positionOf(tile.lane);
  lanes = tile.lanes;
  across = nullptr;
  isScalable = tile.isScalable();
  registers = real(countVectors(target, isScalable));
  registersPerValue =
      tile.lane && !tile.dot ? ceilDiv(lanes * widestBytes(tile.lane) * 8, target.vectorBits) : 1;
  canMask = true;
  for (Body &body : bodies) {
    for (Walk &walk : body.walks) {
      if (tile.lane)
        priceWalk(walk, tile);
      canMask &= isScalable || !walk.isVector || hasMasks(target, walk.buffer->element);
    }
  }
}

NestCost::Trip NestCost::costTrip(const Body &body, const Counts &copies, bool isVector,
                                  bool isMasked) const {
  const Core &core = planning.core();
  double reused = 0, scalar = 0, loads = 0, stores = 0;
  auto countOps = [&](const std::map<uint64_t, double> &costs) {
    double total = 0;
    for (auto [set, cost] : costs) {
      double count = cost;
      for (auto [position, each] : llvm::enumerate(copies))
        count *= set & bitOf(position) ? real(each) : 1;
      (isVector && !(set & bitOf(lane)) ? scalar : total) += count;
    }
    return total * (isVector ? registersPerValue : 1);
  };
  double multiplies = countOps(body.multiplies), arithmetic = countOps(body.arithmetic),
         shuffles = 0;
  for (Var var : body.shifting)
    if (size_t position = positionOf(var); position != lane && copies[position] < extents[position])
      shuffles += kVariableShiftCost * registersPerValue * llvm::product_of(copies, 1.0);
  int64_t side = across ? copies[positionOf(across)] : 0;
  bool transposes = across && side >= std::min(kMinTransposedRun, extents[positionOf(across)]);
  for (const Walk &walk : body.walks) {
    double count = real(std::ssize(walk.offsets));
    for (auto [stride, each] : llvm::zip_equal(walk.strides, copies))
      count *= stride ? real(each) : 1;
    if (walk.overlaps && count > real(std::ssize(walk.offsets)) && count <= kMostCounted) {
      auto places = llvm::to_vector<64>(walk.offsets);
      for (auto [position, stride, each] : llvm::enumerate(walk.strides, copies))
        for (size_t old = places.size(), next = old; stride && next < old * each; ++next)
          places.push_back(places[next - old] + stride * (position == lane ? lanes : 1));
      llvm::sort(places);
      count = real(llvm::unique(places) - places.begin());
    }
    if (stage.reduction.empty() && walk.load && walk.isVector &&
        count < real(std::ssize(walk.offsets)) * llvm::product_of(copies, 1.0))
      reused += real(std::ssize(walk.offsets)) * registersPerValue;
    double accesses = 1, addresses = 1;
    for (auto [position, each] : llvm::enumerate(copies))
      addresses *= walk.unknownStrides & bitOf(position) ? real(each) : 1;
    scalar += kAddressInstructions * (addresses - 1);
    if (isVector && walk.isVector) {
      count *= registersPerValue;
      shuffles +=
          count * ((transposes ? walk.transposedCost : walk.cost) - 1 + (isMasked ? 0.5 : 0));
      // A transposition that is no square moves parts of registers.
      if (transposes && walk.transposedCost != walk.cost && side < extents[positionOf(across)])
        accesses = std::max(real(lanes) / registersPerValue / real(side), 1.0);
      accesses *= isMasked && !walk.load ? core.maskedStore : 1;
    }
    (walk.load ? loads : stores) += count * accesses;
  }

  // The results of a tile are all alive at once, and those that find no register go to the stack.
  double alive = registersPerValue * real(std::max<int64_t>(std::ssize(stage.accumulators), 1)),
         shared = 1;
  for (auto [position, each] : llvm::enumerate(copies))
    if (position < stage.parallel.size() || position == lane)
      alive *= real(each);
  if (lane < loops.size() && alive > registersPerValue * real(copies[lane]) &&
      &body == bodies.data() && !stage.reduction.empty())
    shared += registersPerValue * real(copies[lane]);
  double temporaries =
      std::min(registersPerValue * (real(body.cost) / kOpsPerRegister - 1), registers / 2);
  // So are the rows of a transposition.
  shared += transposes && !stage.reduction.empty() ? real(side) * registersPerValue : 0;
  shared += kSharedAlive * reused;
  double spills = (stage.reduction.empty() ? kMapSpillAccesses : kSpillAccesses) *
                  std::max(alive + shared + std::max(temporaries, 0.0) - registers, 0.0);

  double vectorOps = multiplies + arithmetic + shuffles;
  double instructions = vectorOps + scalar + loads + stores + 2 * spills + kLoopInstructions;
  double busiest = std::max({std::max(multiplies, shuffles) / core.multipliers,
                             vectorOps / core.vectorOps, (loads + spills) / core.loads,
                             (stores + spills) / core.stores, instructions / core.instructions});
  // No schedule keeps the busiest port busy all the time.
  return {busiest + instructions / core.instructions, instructions, loads + stores};
}

NestCost::Trip NestCost::costTile(Counts copies, bool isVector, bool isMasked, int64_t streamedRows,
                                  int64_t together) const {
  if (stage.reduction.empty())
    return costTrip(bodies[0], copies, isVector, isMasked);
  const Core &core = planning.core();
  size_t first = stage.parallel.size();
  bool reducesLanes = lane >= first && lane < loops.size();
  Counts single = copies;
  double unrolledTrips = 1, allTrips = 1, steps = 1, entries = 1, rounds = 1;
  for (size_t position : llvm::seq(first, loops.size())) {
    int64_t extent = extents[position], width = position == lane ? lanes : 1;
    if (position == first && streamedRows) {
      rounds = ceilDiv(extent, streamedRows);
      extent = std::min(extent, streamedRows);
    }
    int64_t whole = extent / (width * copies[position]);
    entries = whole > 1 ? allTrips : entries;
    unrolledTrips *= real(whole);
    allTrips *= ceilDiv(extent, width);
    steps *= real(std::exchange(single[position], 1));
  }
  Trip unrolled = costTrip(bodies[0], copies, isVector, isMasked);
  Trip rest = steps > 1 ? costTrip(bodies[0], single, isVector, isMasked) : unrolled;
  double restTrips = allTrips - unrolledTrips * steps;
  double executed = unrolledTrips * unrolled.instructions + restTrips * rest.instructions;
  // The sums of one tile wait for each other, but those of the next may start meanwhile.
  double latency = chainLatency * std::min(executed / core.window, 1.0);
  double chains = reducesLanes ? real(copies[lane]) : 1;
  double cycles =
      unrolledTrips * overlap(unrolled.cycles, latency * steps / chains, kBesideLatency) +
      restTrips * overlap(rest.cycles, latency, kBesideLatency) + entries * kLoopEntryCycles;

  Trip once = costTrip(bodies[1], single, isVector && !reducesLanes, isMasked);
  double results = real(std::ssize(stage.accumulators));
  for (int64_t each : ArrayRef(copies).take_front(first))
    results *= real(each);
  if (reducesLanes) {
    double shuffles = 2 * std::log2(real(lanes)) + chains * registersPerValue;
    bool isRagged = extents[lane] % lanes != 0;
    cycles += results / real(together) * kHorizontalShare * (shuffles / core.multipliers + 1) +
              (isRagged ? entries * rest.cycles * (canMask ? 1 : real(lanes)) : 0);
  }
  if (streamedRows)
    cycles += results * registersPerValue * (1 / core.loads + 1 / core.stores);
  return {rounds * cycles + once.cycles, unrolled.instructions + once.instructions,
          rounds * unrolledTrips * unrolled.accesses};
}

double NestCost::countBytes() const {
  double total = 0;
  for (const Body &body : bodies)
    for (const Walk &walk : body.walks)
      total +=
          measureFootprint(walk.strides, extents, bytesOf(walk.buffer->element), planning.target())
              .bytes();
  return total;
}

/// Each of `boxes` has the points that one more loop covers. What one brings in is used again in
/// the next, if it still lies in a cache.
double NestCost::costTraffic(ArrayRef<Counts> boxes) const {
  const Target &target = planning.target();
  SmallVector<const Walk *> walks;
  for (const Body &body : bodies)
    for (const Walk &walk : body.walks)
      walks.push_back(&walk);
  size_t count = walks.size();
  // The longest runs that come one after another, or a few side by side.
  SmallVector<Footprint> followed(count);
  SmallVector<bool> isBroken(count);
  SmallVector<double, 8> perByte;
  SmallVector<double, 64> brought;
  for (const Counts &box : boxes) {
    double repeats = 1, inUse = 0;
    for (auto [extent, points] : llvm::zip_equal(extents, box))
      repeats *= real(extent) / real(points);
    for (auto [walk, runs, broken] : llvm::zip_equal(walks, followed, isBroken)) {
      Footprint footprint =
          measureFootprint(walk->strides, box, bytesOf(walk->buffer->element), target);
      inUse += footprint.room;
      brought.push_back(repeats * footprint.bytes() * (walk->load ? 1 : kStoredTraffic));
      broken |= footprint.streams > kFollowedRuns;
      if (perByte.empty() || !broken)
        runs = footprint;
    }
    perByte.push_back(cyclesPerByte(
        target, &box == &boxes.back() ? std::max(inUse, planning.bytesInUse) : inUse));
  }
  brought.append(count, 0);
  double cycles = 0;
  for (auto [number, runs] : llvm::enumerate(followed))
    for (size_t level : llvm::seq(boxes.size()))
      // What the next loop reuses comes from where this box fits, and so does all of the last.
      cycles +=
          std::max(brought[level * count + number] - brought[(level + 1) * count + number], 0.0) *
          inRunsOf(target, perByte[level], std::max(runs.streamLength, runs.length),
                   walks[number]->load ? kLoadRunUp : kStoreRunUp);
  return cycles / kTrafficShare;
}

double NestCost::cycles(const Tile &tile, ArrayRef<Var> order, int64_t block,
                        int64_t streamedRows) const {
  Counts copies, box;
  for (auto [var, extent] : llvm::zip_equal(loops, extents)) {
    copies.push_back(tile.copiesOf(var));
    box.push_back(std::min(tile.sizeOf(var), extent));
  }
  // Whole tiles take the fast version. What they leave goes a vector at a time.
  double allTiles = 1, wholeTiles = 1, vectors = 1, perTile = 1, entries = 1;
  bool movesBack = mayOverlap && !isScalable && !streamedRows, isCovered = true;
  Counts careful = copies;
  for (Var var : order) {
    size_t position = positionOf(var);
    int64_t extent = extents[position], size = tile.sizeOf(var), whole = extent / size;
    entries = extent > size ? allTiles : entries;
    double trips = movesBack && whole > 0 ? ceilDiv(extent, size) : real(whole);
    // A guard that fails in every tile stays in the fast version.
    double edges = guarded & bitOf(position) && trips > 1 ? 2 : 0;
    isCovered &= whole > 0 && (movesBack || extent % size == 0) && edges == 0;
    allTiles *= trips;
    wholeTiles *= trips - edges;
    vectors *= ceilDiv(extent, position == lane ? lanes : 1);
    perTile *= real(std::exchange(careful[position], 1));
  }
  Trip fast = costTile(copies, tile.lane, /*isMasked=*/false, streamedRows,
                       tile.dot ? tile.copiesOf(tile.together) : 1);
  // Results whose lanes are added together share most of those shuffles, and their stores.
  if (tile.together)
    fast.cycles -= kHorizontalShare * perTile * (1 - 1 / real(tile.copiesOf(tile.together))) *
                   (2 * (std::log2(real(lanes)) - 1) / planning.core().multipliers + 1);
  double compute = wholeTiles * fast.cycles + entries * kLoopEntryCycles;
  if (!isCovered) {
    bool isRagged = lane < stage.parallel.size() && extents[lane] % lanes != 0 &&
                    (!movesBack || extents[lane] < tile.sizeOf(tile.lane));
    bool isScalar = !canMask && lane < stage.parallel.size();
    compute += (std::max(vectors, allTiles * perTile) - wholeTiles * perTile) *
               (isScalar ? real(std::min(lanes, extents[lane])) : 1) *
               costTile(careful, tile.lane && !isScalar, isRagged, streamedRows).cycles;
  }

  SmallVector<Counts> boxes;
  auto grow = [&](Var var, int64_t points) {
    size_t position = positionOf(var);
    if (std::exchange(box[position], std::min(points, extents[position])) != box[position] ||
        boxes.empty())
      boxes.push_back(box);
  };
  for (Var var : llvm::reverse(stage.reduction))
    grow(var, streamedRows && var == stage.reduction.front() ? streamedRows : Range::kUnbounded);
  if (boxes.empty())
    boxes.push_back(box);
  if (streamedRows) {
    grow(tile.lane, block);
    grow(stage.reduction.front(), Range::kUnbounded);
  }
  for (Var var : llvm::reverse(order))
    grow(var, var == tile.lane && block && !streamedRows ? block : Range::kUnbounded);
  if (tile.lane)
    grow(tile.lane, Range::kUnbounded);
  // The runs of memory that one trip of the innermost loop touches, and those that want one set of
  // the first cache.
  double runs = 0, rivals = 0;
  bool storesAlias = false;
  for (const Walk &walk : bodies[0].walks) {
    double own = 1, alike = 1;
    int64_t bytes = bytesOf(walk.buffer->element), line = planning.target().cacheLineBytes;
    for (auto [var, stride] : llvm::zip_equal(loops, walk.strides)) {
      if (std::abs(stride) * bytes <= 2 * line)
        continue;
      double count =
          real(streamedRows && var == stage.reduction.front() ? streamedRows : tile.sizeOf(var));
      if (walk.offsets.size() > 1)
        count += real((std::ranges::max(walk.offsets) - std::ranges::min(walk.offsets)) /
                      std::abs(stride)) *
                 (own == 1 && count > 1);
      int64_t way = planning.target().l1Bytes / static_cast<int64_t>(kCacheWays),
              shift = std::abs(stride) * bytes % way;
      own *= count;
      storesAlias |= !walk.load && shift == 0 && count > 1 && !across;
      alike *= std::min(count,
                        real(line) / real(std::max<int64_t>(std::min(shift, way - shift), 1)) + 1);
    }
    runs += own;
    rivals += alike > 1.5 ? alike : 0;
  }
  compute += wholeTiles * fast.accesses * kConflictCycles *
             std::max(1 - kCacheWays / std::max(rivals, 1.0), 0.0);
  double traffic = costTraffic(boxes) *
                   (1 + (stage.reduction.empty() ? 0 : kIdleBandwidth / std::max(runs, 1.0)) +
                    kUnfollowedShare * std::max(runs - kEasyRuns, 0.0));
  if (storesAlias)
    traffic *= kAliasingStores;
  if (streamedRows && streamedRows > tile.copiesOf(stage.reduction.front()))
    traffic *= kHoppingLoads;
  return overlap(compute * (1 + fast.instructions / kCrowdingInstructions), traffic, kBesideMemory);
}

} // namespace pleat::schedule
