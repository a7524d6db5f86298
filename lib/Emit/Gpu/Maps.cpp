// Neighbouring invocations store neighbouring elements. A load that lies along another loop is
// transposed: in registers where both sides move in whole 16-byte vectors, which already fills each
// memory transaction, and else through shared memory.

#include "Emit/Gpu/Maps.h"

#include "Emit/Gpu/Launch.h"
#include "Emit/Gpu/Tiling.h"
#include "Emit/Report.h"
#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kSharedSide = 32;
/// A column of the shared tile then lies in 32 different banks.
constexpr int64_t kSharedPitch = kSharedSide + 1;
/// Invocations along each side of a block that is transposed in registers.
constexpr int64_t kBlockSide = 8;
constexpr int kMaxTransposedCost = 64;

/// The loads that lie along `across`, as many as shared memory holds a tile of.
Nodes findCrossingLoads(Emitter &emitter, const Stage &stage, Var along, Var across) {
  Program &program = emitter.program;
  Nodes loads;
  int64_t room = Limits(emitter).sharedBytes;
  for (const Access &load : loadsUnder(stage.getRoots())) {
    Type element = load.buffer->element;
    Stream stream{element, program.addressOf(load)};
    int64_t bytes = kSharedSide * kSharedPitch * std::max<int64_t>(bytesOf(element), 4);
    if (load.load->operands.empty() && element.isIntOrFloat() && stream.address.dependsOn(along) &&
        stream.fastestOf(program, {across, along}) == across && bytes <= room) {
      loads.push_back(load.load);
      room -= bytes;
    }
  }
  return loads;
}

void transposeInSharedMemory(Emitter &emitter, const Stage &stage, ArrayRef<Var> loops, Var along,
                             Var across, ArrayRef<const Node *> loads) {
  Program &program = emitter.program;
  constexpr int64_t kArea = kSharedSide * kSharedSide;
  Tiling reading{.loops = SmallVector<Var>(loops)}, writing = reading;
  reading.block = {{along, kSharedSide}, {across, kSharedSide}};
  writing.block = {{across, kSharedSide}, {along, kSharedSide}};
  reportDecision(emitter, "transposed through shared memory, in tiles of " + Twine(kSharedSide) +
                              " x " + Twine(kSharedSide));
  Index tiles = program.floorDiv(reading.countTiles(program), kArea);
  launch(emitter, tiles, Limits(emitter).workgroup, [&](const Workgroup &group) {
    auto shared = llvm::map_to_vector(loads, [&](const Node *load) {
      return group.share(load->type, kSharedSide * kSharedPitch);
    });
    Stores fills, results;
    for (int64_t first = 0; first < kArea; first += group.size) {
      Index slot = group.invocation + first, number = group.number * kArea + slot;
      Index slow = program.floorDiv(slot, kSharedSide), fast = program.mod(slot, kSharedSide);
      Nodes values = instantiate(program, loads, reading.pointsOf(emitter, number, nullptr)[0]);
      Point point = writing.pointsOf(emitter, number, nullptr)[0];
      for (auto [load, value, tile] : llvm::zip_equal(loads, values, shared)) {
        fills.push_back({tile, {slow * kSharedPitch + fast}, value});
        point.values[load] = program.load(tile, fast * kSharedPitch + slow);
      }
      results.append(instantiate(program, stage.stores, point));
    }
    Invocation(emitter).store(nullptr, fills);
    group.barrier();
    Invocation(emitter).store(nullptr, results);
  });
}

/// The most tiles along `var`, up to a block's side, that leave few invocations idle.
std::pair<Var, int64_t> blockAlong(const Tiling &tiling, Var var) {
  int64_t tiles = llvm::divideCeilSigned(estimate(var->extent), tiling.sizeOf(var));
  int64_t side = kBlockSide;
  while (llvm::mod(-tiles, side) * kBlockSide > tiles)
    --side;
  return {var, side};
}

} // namespace

void launchMap(Emitter &emitter, const Stage &stage) {
  Program &program = emitter.program;
  Nodes roots = stage.getRoots();
  Stream output = streamOf(program, stage.stores.front()), input = largestLoad(program, roots);
  Tiling tiling = tileAlong(program, stage.parallel, output, stage);
  auto open =
      llvm::filter_to_vector(tiling.loops, [&](Var var) { return tiling.copiesOf(var) == 1; });
  Var along = output.fastestOf(program, open), across = input.fastestOf(program, open);

  if (along && across && along != across && input.address.dependsOn(along)) {
    bool isAligned = input.isAlignedAlong(program, across) && tiling.countCopies() == 1 &&
                     costOf(roots) <= kMaxTransposedCost;
    bool fillsTransactions = isAligned && tiling.lanes > 1 &&
                             std::min(bytesOf(input.element), bytesOf(output.element)) >= 4;
    Nodes crossing = findCrossingLoads(emitter, stage, along, across);
    if (!fillsTransactions && !crossing.empty() && costOf(roots) <= 4 * kMaxTransposedCost &&
        2 * std::min(estimate(along->extent), estimate(across->extent)) > kSharedSide)
      return transposeInSharedMemory(emitter, stage, tiling.loops, along, across, crossing);
    if (isAligned)
      tiling.copies[across] = std::min(kLanes, estimate(across->extent));
    tiling.block = {blockAlong(tiling, across), blockAlong(tiling, along)};
  } else {
    shareLoads(program, tiling, roots, Limits(emitter).busyComputing);
  }

  reportDecision(emitter, "each invocation takes " + tiling.describe());
  launchEach(emitter, tiling.countTiles(program), [&](const Index &number) {
    Var lane = makeLane(program, tiling.lanes);
    Stores stores;
    for (const Point &point : tiling.pointsOf(emitter, number, lane))
      stores.append(instantiate(program, stage.stores, point));
    Invocation(emitter).store(lane, stores);
  });
}

} // namespace pleat::schedule::grid
