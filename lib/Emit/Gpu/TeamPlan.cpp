#include "Emit/Gpu/Teams.h"
#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// A member should make this many steps for each exchange. So many also fit in its registers.
constexpr int64_t kMemberSteps = 8;
/// Neighbouring invocations that fill a memory transaction.
constexpr int64_t kCoalescedInvocations = 32;
/// With fewer tiles of rows, sharing loads between them would leave the device idle.
constexpr int64_t kFewestSharingTiles = 128;

int64_t roundUpToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(llvm::bit_ceil<uint64_t>(count));
}

/// The elements that `loops` read in one piece.
int64_t contiguousRun(Program &program, const Stream &stream, ArrayRef<Var> loops) {
  int64_t run = 1;
  SmallVector<Var> sorted = stream.sort(program, loops);
  for (Var var : llvm::reverse(sorted))
    if (int64_t stride = stream.strideOf(program, var); stride <= std::max(run, kLanes))
      run = std::max(run, stride * estimate(var->extent));
  return run;
}

/// Keeps the source's order. Unrolling the innermost loop lets neighbours share a vector load.
Tiling tileInOrder(Program &program, const Fold &fold) {
  Tiling tiling{fold.stage.reduction};
  if (tiling.loops.empty() || costOf(fold.getUpdates()) > 32)
    return tiling;
  Var inner = tiling.loops.back();
  int64_t extent = inner->extent.getConstant().value_or(0);
  if (extent > 0 && extent <= kMemberSteps)
    tiling.copies[inner] = extent;
  else if (largestLoad(program, fold.getUpdates()).isAlignedAlong(program, inner))
    tiling.copies[inner] = kLanes;
  return tiling;
}

Tiling tileColumns(Program &program, const Fold &fold) {
  const Stage &stage = fold.stage;
  if (stage.accumulators.empty())
    return tileAlong(program, stage.reduction, streamOf(program, stage.stores.front()), stage);
  Stream stream = largestLoad(program, fold.getUpdates());
  // What follows the reduction is scalar in any case.
  Tiling tiling = tileAlong(
      program, stage.reduction, stream,
      Stage{.accumulators = llvm::map_to_vector<1>(stage.accumulators, [](const Accumulator &each) {
              return Accumulator{each.self, each.self, each.update};
            })});
  // Bytes are taken 16 at a time.
  if (tiling.along && bytesOf(stream.element) == 1 && tiling.along->extent.isMultipleOf(16) &&
      costOf(fold.getUpdates()) <= 32)
    tiling.copies[tiling.along] = kLanes;
  return tiling;
}

/// The shared memory that each invocation needs for the exchanges.
int64_t exchangedBytes(ArrayRef<Fold> sweeps, const Tiling &rows) {
  int64_t bytes = 0;
  for (const Fold &fold : sweeps)
    for (const Accumulator &accumulator : fold.stage.accumulators)
      bytes += std::max<int64_t>(bytesOf(accumulator.self->type), 4);
  return bytes * rows.lanes * rows.countCopies();
}

} // namespace

TeamPlan planTeams(Emitter &emitter, ArrayRef<Fold> sweeps) {
  Program &program = emitter.program;
  Limits limits(emitter);
  const Fold *lead =
      llvm::find_if(sweeps, [](const Fold &fold) { return !fold.stage.accumulators.empty(); });
  const Stage &stage = lead->stage;
  Stream stream = largestLoad(program, lead->getUpdates());
  auto loops = llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction));
  bool liesAlongColumns = !llvm::is_contained(stage.parallel, stream.fastestOf(program, loops));

  TeamPlan plan;
  plan.rows = {stage.parallel};
  if (!liesAlongColumns)
    plan.rows =
        tileAlong(program, stage.parallel, stream,
                  llvm::map_to_vector<1>(sweeps, [](const Fold &each) { return each.stage; }));
  if (sweeps.size() == 1)
    shareLoads(program, plan.rows, lead->getUpdates(),
               lead->canMerge() ? kFewestSharingTiles : limits.busyComputing);
  for (const Fold &fold : sweeps)
    plan.columns.push_back(liesAlongColumns && lead->canMerge() && !fold.stage.reduction.empty()
                               ? tileColumns(program, fold)
                           : fold.stage.accumulators.empty() ? Tiling{fold.stage.reduction}
                                                             : tileInOrder(program, fold));

  const Tiling &columns = plan.columns[lead - sweeps.begin()];
  int64_t rows = plan.rows.estimateTiles(), steps = columns.estimateTiles();
  int64_t largest = limits.workgroup;
  while (largest > 1 && largest * exchangedBytes(sweeps, plan.rows) > limits.sharedBytes)
    largest /= 2;
  int64_t teams = liesAlongColumns ? 1 : std::min(roundUpToPowerOfTwo(rows), kCoalescedInvocations);
  plan.membersAreNeighbours = liesAlongColumns;
  if (lead->canMerge()) {
    if (liesAlongColumns && 2 * steps >= limits.subgroup &&
        contiguousRun(program, stream, stage.reduction) >= 2 * limits.subgroup)
      plan.members = std::min(limits.subgroup, largest);
    // A row that is swept again should stay in the team's registers.
    while (2 * plan.members * teams <= largest &&
           (rows * plan.members < limits.busyLoading
                ? steps >= 2 * plan.members * (sweeps.size() > 1 ? 2 : kMemberSteps)
                : sweeps.size() > 1 && liesAlongColumns && steps > plan.members * kMemberSteps))
      plan.members *= 2;
  }
  plan.invocations = std::min({std::max(plan.members * teams, limits.workgroup / 2),
                               plan.members * roundUpToPowerOfTwo(std::min(rows, limits.workgroup)),
                               plan.members > 1 ? largest : limits.workgroup});
  return plan;
}

void launchReduction(Emitter &emitter, const Fold &fold) {
  Program &program = emitter.program;
  TeamPlan plan = planTeams(emitter, fold);
  launchInStretches(emitter, fold,
                    {.steps = plan.columns.front().countTiles(program),
                     .fewestSteps = plan.members * 2 * kMemberSteps,
                     .mostSteps = plan.members * kMaxIterations,
                     .invocations = plan.rows.countTiles(program) * plan.members,
                     .busy = Limits(emitter).busyLoading,
                     .launch = [&](const Fold &part, const Stretch &stretch) {
                       launchTeams(emitter, part, plan, stretch);
                     }});
}

} // namespace pleat::schedule::grid
