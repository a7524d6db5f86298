// Neighbouring invocations store neighbouring elements. A load that lies along another loop is
// transposed: in registers where both sides move in whole 16-byte vectors, which already fills each
// memory transaction, and else through shared memory.

#include "Plan/Gpu/MapPlan.h"

#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kLeastSharedSide = 8, kSharedSide = 32, kMaxSharedSide = 64;
/// The elements of a shared tile that one invocation may move.
constexpr int64_t kMaxMoved = 16;
/// Invocations along each side of a block that is transposed in registers.
constexpr int64_t kBlockSide = 8, kMaxBlockSide = 32;
constexpr int kMaxTransposedCost = 64;

/// The loads that lie along `across`, as many as shared memory holds a tile of.
Nodes findCrossingLoads(const Planner &planner, const Stage &stage, Var along, Var across,
                        int64_t side) {
  Program &program = planner.program;
  Nodes loads;
  int64_t room = planner.limits.sharedBytes;
  for (const Access &load : loadsUnder(stage.getRoots())) {
    Type element = load.buffer->element;
    AccessPattern access{element, program.addressOf(load)};
    int64_t bytes = side * side * std::max<int64_t>(bytesOf(element), 4);
    if (load.load->operands.empty() && element.isIntOrFloat() && access.address.dependsOn(along) &&
        access.fastestOf(program, {across, along}) == across && bytes <= room) {
      loads.push_back(load.load);
      room -= bytes;
    }
  }
  return loads;
}

MapPlan planTransposition(const Planner &planner, const Stage &stage, ArrayRef<Var> loops,
                          Var along, Var across) {
  int64_t most = kMaxSharedSide;
  while (findCrossingLoads(planner, stage, along, across, most).empty())
    most /= 2;
  int64_t side = planner.pickPowerOfTwo("tile", kLeastSharedSide, most, kSharedSide);
  const Limits &limits = planner.limits;
  int64_t workgroup =
      planner.pickPowerOfTwo("workgroup", std::min(side * side / kMaxMoved, limits.workgroup),
                             std::min(side * side, limits.mostInvocations), limits.workgroup);
  MapPlan plan{stage,
               {.loops = SmallVector<Var>(loops), .block = {{across, side}, {along, side}}},
               workgroup,
               findCrossingLoads(planner, stage, along, across, side)};
  auto types = llvm::map_to_vector(plan.transposed, [](const Node *load) { return load->type; });
  int64_t bytes = llvm::sum_of(llvm::map_range(types, [](Type type) { return bytesOf(type); }));
  Place<> shape{side, side};
  plan.transposition =
      limits.planConversion(shape, ThreadLayout::spread(shape, 0, 1, workgroup),
                            ThreadLayout::spread(shape, 1, 1, workgroup), workgroup, types,
                            limits.sharedBytes / bytes / kLanes * kLanes);
  return plan;
}

/// The most tiles along `var`, up to a block's side, that leave few invocations idle.
int64_t blockAlong(const Tiling &tiling, Var var) {
  int64_t tiles = llvm::divideCeilSigned(estimate(var->extent), tiling.sizeOf(var));
  int64_t side = kBlockSide;
  while (llvm::mod(-tiles, side) * kBlockSide > tiles)
    --side;
  return side;
}

} // namespace

MapPlan planMap(const Planner &planner, const Stage &stage) {
  Program &program = planner.program;
  Choices &choices = planner.choices;
  Nodes roots = stage.getRoots();
  AccessPattern output = patternOf(program, stage.stores.front());
  AccessPattern input = largestLoad(program, roots);
  Tiling tiling = tileAlong(program, stage.parallel, output, stage);
  auto open =
      llvm::filter_to_vector(tiling.loops, [&](Var var) { return tiling.copiesOf(var) == 1; });
  Var along = output.fastestOf(program, open), across = input.fastestOf(program, open);

  bool transposes = along && across && along != across && input.address.dependsOn(along);
  if (transposes) {
    bool isAligned = isAlignedAlong(program, input, across) && tiling.countCopies() == 1 &&
                     costOf(roots) <= kMaxTransposedCost;
    bool fillsTransactions = isAligned && tiling.lanes > 1 &&
                             std::min(bytesOf(input.element), bytesOf(output.element)) >= 4;
    auto fits = [&](int64_t side) {
      return !findCrossingLoads(planner, stage, along, across, side).empty();
    };
    bool isWorthSharing =
        !fillsTransactions && fits(kSharedSide) && costOf(roots) <= 4 * kMaxTransposedCost &&
        2 * std::min(estimate(along->extent), estimate(across->extent)) > kSharedSide;
    SmallVector<Candidate> methods{{"map", isWorthSharing ? kNextBest : 1}};
    if (fits(kLeastSharedSide))
      methods.push_back({"transpose", isWorthSharing ? 1 : kNextBest});
    if (choices.pick("method", methods) == 1)
      return planTransposition(planner, stage, tiling.loops, along, across);
    if (isAligned)
      tiling.copies[across] = std::min(kLanes, estimate(across->extent));
  } else {
    shareLoads(program, tiling, roots, planner.limits.busyComputing);
  }

  tiling = pickTiling(planner, {.loops = stage.parallel, .stages = stage}, tiling);
  if (transposes) {
    Numbers side{.most = kMaxBlockSide};
    SmallVector<int64_t> block = choices.pickNumbers(
        "block", {side, side}, kMaxBlockSide * kMaxBlockSide,
        {{{blockAlong(tiling, across), blockAlong(tiling, along)}, 1}, {{1, 1}, kNextBest}});
    tiling.block = {{across, block[0]}, {along, block[1]}};
  }
  Numbers legal{.most = planner.limits.mostInvocations};
  return {stage, tiling,
          choices.pickNumber(
              "workgroup", legal,
              candidatesNear(planner.limits.workgroupFor(tiling.countTiles(program)), legal))};
}

} // namespace pleat::schedule::grid
