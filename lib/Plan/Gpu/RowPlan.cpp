#include "Plan/Gpu/RowPlan.h"

#include "Formula/Cost.h"
#include "Plan/Gpu/Multiplies.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// An invocation should make this many steps for each exchange. So many also fit in its registers.
constexpr int64_t kStepsPerExchange = 8;
/// Neighbouring invocations that fill a memory transaction.
constexpr int64_t kCoalescedInvocations = 32;
/// With fewer tiles of rows, sharing loads between them would leave the device idle.
constexpr int64_t kFewestSharingTiles = 128;

/// The invocations that meet in a round. A last round may take twice as many.
constexpr int64_t kRadix = 4;

/// A pass this short is worth unrolling.
constexpr int64_t kUnrolledTrips = 8, kUnrolledCost = 400;

/// The elements that `loops` read in one piece.
int64_t contiguousRun(Program &program, const AccessPattern &access, ArrayRef<Var> loops) {
  int64_t run = 1;
  SmallVector<Var> sorted = access.sort(program, loops);
  for (Var var : llvm::reverse(sorted))
    if (int64_t stride = access.strideOf(program, var); stride <= std::max(run, kLanes))
      run = std::max(run, stride * estimate(var->extent));
  return run;
}

/// Keeps the source's order. Unrolling the innermost loop lets neighbours share a vector load.
Tiling tileInOrder(Program &program, const MergingStage &merging) {
  Tiling tiling{merging.stage.reduction};
  if (tiling.loops.empty() || costOf(merging.getUpdates()) > 32)
    return tiling;
  Var inner = tiling.loops.back();
  int64_t extent = inner->extent.getConstant().value_or(0);
  if (extent > 0 && extent <= kStepsPerExchange)
    tiling.copies[inner] = extent;
  else if (isAlignedAlong(program, largestLoad(program, merging.getUpdates()), inner))
    tiling.copies[inner] = kLanes;
  return tiling;
}

/// What each column computes. What follows a reduction is scalar in any case.
Stage innerPartOf(const Stage &stage) {
  if (stage.accumulators.empty())
    return stage;
  return {.accumulators = llvm::map_to_vector<1>(stage.accumulators, [](const Accumulator &each) {
            return Accumulator{each.self, each.self, each.update};
          })};
}

Tiling tileColumns(Program &program, const MergingStage &merging) {
  const Stage &stage = merging.stage;
  if (stage.accumulators.empty())
    return tileAlong(program, stage.reduction, patternOf(program, stage.stores.front()), stage);
  AccessPattern access = largestLoad(program, merging.getUpdates());
  Tiling tiling = tileAlong(program, stage.reduction, access, innerPartOf(stage));
  // Bytes are taken 16 at a time.
  if (tiling.along && bytesOf(access.element) == 1 && access.strideOf(program, tiling.along) == 1 &&
      tiling.along->extent.isMultipleOf(16) && costOf(merging.getUpdates()) <= 32)
    tiling.copies[tiling.along] = kLanes;
  return tiling;
}

/// The shared memory that each invocation needs for the exchanges.
int64_t exchangedBytes(ArrayRef<MergingStage> passes, const Tiling &rows) {
  int64_t bytes = 0;
  for (const MergingStage &merging : passes)
    for (const Accumulator &accumulator : merging.stage.accumulators)
      bytes += std::max<int64_t>(bytesOf(accumulator.self->type), 4);
  return bytes * rows.lanes * rows.countCopies();
}

/// Subgroups have no search, and other widths need a feature of their own.
bool suitsSubgroups(const Node *merged) {
  return !merged->is<arith::SelectOp>() && (merged->type.isF32() || merged->type.isInteger(32));
}

void planRounds(const Limits &limits, const RowPlan &plan, RowPass &pass) {
  using Layout = ThreadLayout;
  int64_t size = plan.workgroup, lanes = plan.rows.lanes;
  auto types =
      llvm::map_to_vector(pass.merging.merged, [](const Node *each) { return each->type; });
  for (int64_t met = pass.usesSubgroups ? limits.subgroup : 1; met < plan.perRow;) {
    int64_t radix = plan.perRow / met <= 2 * kRadix ? plan.perRow / met : kRadix;
    int64_t stride = met * (plan.neighboursShareRow ? 1 : size / plan.perRow);
    Layout own{{{0, size}}, {}, {1, lanes}};
    Layout gathered{
        {{0, size / stride / radix, stride * radix}, {Layout::kRepeats, radix}, {0, stride}},
        {{0, radix, stride}},
        {1, lanes}};
    pass.rounds.push_back(
        limits.planConversion({size, lanes}, own, gathered, size, types, size * lanes));
    met *= radix;
  }
}

/// `pass` comes with the columns that are suggested.
void planPass(const Planner &planner, const RowPlan &plan, RowPass &pass) {
  Program &program = planner.program;
  const MergingStage &merging = pass.merging;
  const Stage &stage = merging.stage;
  Stage inner = innerPartOf(stage);
  pass.columns = pickTiling(planner,
                            {.loops = stage.reduction,
                             .stages = inner,
                             .keepsOrder = !stage.accumulators.empty() && !merging.canMerge(),
                             .allowsLanes = !plan.rows.along},
                            pass.columns);

  std::optional<int64_t> trips =
      program.ceilDiv(pass.columns.countTiles(program), plan.perRow).getConstant();
  int64_t cost = costOf(stage.getRoots()) * pass.columns.countCopies() * plan.rows.countCopies();
  auto isWithin = [&](int64_t times) {
    return trips && *trips <= times * kUnrolledTrips && *trips * cost <= times * kUnrolledCost;
  };
  if (!stage.reduction.empty() && isWithin(4))
    pass.isUnrolled = planner.pickFlag("unroll", isWithin(1));
  if (planner.limits.reducesSubgroups && plan.neighboursShareRow &&
      plan.perRow >= planner.limits.subgroup && merging.canMerge() &&
      llvm::all_of(merging.merged, suitsSubgroups))
    pass.usesSubgroups = planner.pickFlag("subgroups", true);
  if (merging.canMerge())
    planRounds(planner.limits, plan, pass);
}

} // namespace

Index RowPlan::countTrips(Program &program) const {
  Index trips;
  for (const RowPass &pass : passes)
    trips = trips + program.ceilDiv(pass.columns.countTiles(program), perRow);
  return trips;
}

RowPlan planRows(const Planner &planner, ArrayRef<MergingStage> passes) {
  Program &program = planner.program;
  const Limits &limits = planner.limits;
  const MergingStage *lead =
      llvm::find_if(passes, [](auto &each) { return !each.stage.accumulators.empty(); });
  const Stage &stage = lead->stage;
  AccessPattern access = largestLoad(program, lead->getUpdates());
  auto loops = llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction));
  bool liesAlongColumns = !llvm::is_contained(stage.parallel, access.fastestOf(program, loops));
  auto stages = llvm::map_to_vector<1>(passes, [](const MergingStage &each) { return each.stage; });
  bool isAlone = passes.size() == 1;

  RowPlan plan{.neighboursShareRow = liesAlongColumns};
  plan.rows = liesAlongColumns ? Tiling{stage.parallel}
                               : tileAlong(program, stage.parallel, access, stages);
  if (isAlone)
    shareLoads(program, plan.rows, lead->getUpdates(),
               lead->canMerge() ? kFewestSharingTiles : limits.busyComputing);
  plan.rows = pickTiling(planner, {"row ", stage.parallel, stages}, plan.rows);
  for (const MergingStage &pass : passes)
    plan.passes.push_back(
        {pass, liesAlongColumns && lead->canMerge() && !pass.stage.reduction.empty()
                   ? tileColumns(program, pass)
               : pass.stage.accumulators.empty() ? Tiling{pass.stage.reduction}
                                                 : tileInOrder(program, pass)});

  int64_t rows = plan.rows.estimateTiles();
  int64_t steps = plan.passes[lead - passes.begin()].columns.estimateTiles();
  int64_t most = limits.mostInvocations;
  while (most > 1 && most * exchangedBytes(passes, plan.rows) > limits.sharedBytes)
    most /= 2;
  int64_t largest = std::min(most, limits.workgroup);
  int64_t sideBySide =
      liesAlongColumns ? 1 : std::min(roundUpToPowerOfTwo(rows), kCoalescedInvocations);
  int64_t &perRow = plan.perRow;
  if (liesAlongColumns && 2 * steps >= limits.subgroup &&
      contiguousRun(program, access, stage.reduction) >= 2 * limits.subgroup)
    perRow = std::min(limits.subgroup, largest);
  // A row that has another pass should stay in the registers.
  while (2 * perRow * sideBySide <= largest &&
         (rows * perRow < limits.busyLoading
              ? steps >= 2 * perRow * (isAlone ? kStepsPerExchange : 2)
              : !isAlone && liesAlongColumns && steps > perRow * kStepsPerExchange))
    perRow *= 2;
  perRow = planner.pickPowerOfTwo("per row", 1, lead->canMerge() ? most : 1, perRow);
  if (perRow > 1)
    plan.neighboursShareRow =
        planner.choices.pick("neighbours", {{"columns", liesAlongColumns ? 1 : kNever},
                                            {"rows", liesAlongColumns ? kNever : 1}}) == 0;
  plan.workgroup = planner.pickPowerOfTwo(
      "workgroup", perRow, perRow > 1 ? most : limits.mostInvocations,
      std::min({std::max(perRow * sideBySide, limits.workgroup / 2),
                perRow * roundUpToPowerOfTwo(std::min(rows, limits.workgroup)), limits.workgroup}));

  for (RowPass &pass : plan.passes) {
    if (isAlone)
      planPass(planner, plan, pass);
    else
      planner.choices.inPart([&](Choices &part) { planPass(planner.with(part), plan, pass); });
  }
  return plan;
}

RowPlan planReduction(const Planner &planner, Stage stage) {
  Program &program = planner.program;
  if (const Node *term = findSummedProduct(stage, planner.options)) {
    Var depth = stage.reduction.back();
    bool isContiguous = largestLoad(program, term).strideOf(program, depth) == 1 &&
                        depth->extent.isMultipleOf(kLanes);
    const Node *left = term->operands[0], *right = term->operands[1];
    if (const DeviceMultiply *row =
            pickMultiply(planner, left, right, [&](const DeviceMultiply &each) {
              return isContiguous && !each.isMatrix();
            }))
      sumByDots(program, stage, depth, *row, {left, right});
  }
  return planRows(planner, makeMerging(program, stage, planner.options));
}

Cut planCut(const Planner &planner, const RowPlan &plan) {
  const RowPass &pass = plan.passes.front();
  Index steps = pass.columns.countTiles(planner.program);
  if (pass.isUnrolled)
    return {steps, plan.perRow * kMaxIterations};
  return planner.pickCut(pass.merging, {.steps = steps,
                                        .unit = plan.perRow,
                                        .worthSteps = plan.perRow * 2 * kStepsPerExchange,
                                        .mostSteps = plan.perRow * kMaxIterations,
                                        .invocations = plan.countInvocations(planner.program),
                                        .busy = planner.limits.busyLoading});
}

} // namespace pleat::schedule::grid
