#include "Plan/Gpu/AttentionPlan.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kKeyBlock = 32, kFewestTileRows = 16, kUsualTileRows = 32, kMostTileRows = 64;
constexpr int64_t kKeyTeams = kKeyBlock / kLanes;
/// More columns of results are shared among workgroups, which each compute the scores.
constexpr int64_t kMostTileColumns = 128;
constexpr int64_t kScoringSlab = 16, kFewestFusedRows = 8;

/// Gives both products their sizes, and tells the shared memory that is left. That is negative if
/// the device cannot run them.
int64_t sizeTiles(const Limits &limits, AttentionPlan &plan, int64_t rows) {
  ProductPlan &scoring = plan.scoring, &weighing = plan.weighing;
  const DeviceMultiply *matrix = scoring.instruction;
  int64_t unit = matrix ? matrix->columns : kKeyBlock;
  int64_t columns =
      llvm::divideCeilSigned(std::min(estimate(plan.form.columns.back()->extent), kMostTileColumns),
                             unit) *
      unit;
  for (auto [product, width] : {std::pair(&scoring, kKeyBlock), {&weighing, columns}}) {
    product->members = matrix ? limits.subgroup : 1;
    product->rows.points = matrix ? matrix->rows : kLanes;
    product->rows.teams = rows / product->rows.points;
    product->columns.teams = matrix ? 1 : kKeyTeams;
    product->columns.points = width / product->columns.teams;
  }
  scoring.slab = matrix ? std::max(matrix->depth, kScoringSlab) : kScoringSlab;
  weighing.slab = kKeyBlock;
  int64_t invocations = scoring.invocations();
  if (invocations > limits.mostInvocations || invocations % rows != 0 ||
      kKeyTeams % (invocations / rows) != 0 || scoring.rows.size() != rows)
    return -1;
  // The scores, the weights, and a scale for each row and a total for each invocation.
  int64_t words = 2 * rows * kKeyBlock + rows + invocations;
  return limits.sharedBytes - 4 * words - scoring.countSlabBytes(scoring.rows) -
         scoring.countSlabBytes(scoring.columns) - weighing.countSlabBytes(weighing.columns) -
         scoring.countDrainBytes() - weighing.countDrainBytes();
}

AttentionPlan startPlan(Program &program, const SoftmaxProduct &form,
                        const DeviceMultiply *matrix) {
  auto staged = [&](const Node *factor) {
    return matrix ? narrowTo(program, factor, matrix->left) : factor;
  };
  AttentionPlan plan{form};
  plan.scoring = {.rows = {form.rows, staged(form.query)},
                  .columns = {{form.key}, staged(form.keyFactor)},
                  .depth = form.scores.reduction,
                  .instruction = matrix};
  plan.weighing = {.rows = {form.rows, form.weight},
                   .columns = {{form.columns.back()}, staged(form.value)},
                   .depth = {form.key},
                   .instruction = matrix};
  return plan;
}

/// The sizes of tiles that fit.
SmallVector<Candidate> listTileRows(const Limits &limits, AttentionPlan plan) {
  int64_t wanted =
      std::clamp(roundUpToPowerOfTwo(std::min(estimatePoints(plan.form.rows), kMostTileRows)),
                 kFewestTileRows, plan.scoring.instruction ? kMostTileRows : kUsualTileRows);
  SmallVector<Candidate> candidates = candidatesNear(wanted, {kFewestTileRows, kMostTileRows});
  llvm::erase_if(candidates, [&](const Candidate &each) {
    return sizeTiles(limits, plan, *each.value.getAsInteger()) < 0;
  });
  return candidates;
}

Guards findConditions(Program &program, const SoftmaxProduct &form) {
  int64_t trips = 2 * (estimatePoints(form.scores.reduction) + kKeyBlock);
  return {countPoints(program, form.rows) - kFewestFusedRows, form.key->extent - 1,
          Index(kMaxIterations / trips * kKeyBlock) - form.key->extent};
}

} // namespace

bool isWorthFusing(Program &program, const Limits &limits, const SoftmaxProduct &form) {
  return estimatePoints(form.columns) <= 2 * kMostTileColumns &&
         llvm::all_of(findConditions(program, form),
                      [](const Index &guard) { return guard.getRange().high >= 0; }) &&
         !listTileRows(limits, startPlan(program, form, nullptr)).empty();
}

AttentionPlan planAttention(const Planner &planner, const SoftmaxProduct &form) {
  Program &program = planner.program;
  const DeviceMultiply *matrix =
      pickMultiply(planner, form.query, form.keyFactor, [&](const DeviceMultiply &row) {
        return row.isMatrix() && row.left == row.right && kKeyBlock % row.columns == 0 &&
               kKeyBlock % row.depth == 0 && narrowTo(program, form.query, row.left) &&
               narrowTo(program, form.keyFactor, row.left) &&
               narrowTo(program, form.value, row.left) &&
               !listTileRows(planner.limits, startPlan(program, form, &row)).empty();
      });
  AttentionPlan plan = startPlan(program, form, matrix);
  SmallVector<Candidate> candidates = listTileRows(planner.limits, plan);
  int64_t rows = *candidates[planner.choices.pick("rows", candidates)].value.getAsInteger();
  // Five tiles may have gaps, and the weights of a matrix instruction lie in two.
  int64_t spare = sizeTiles(planner.limits, plan, rows) / 6;
  ProductPlan &scoring = plan.scoring, &weighing = plan.weighing;
  scoring.merging = makeMerging(program, form.scores, planner.options);
  weighing.merging = makeMerging(program, form.values, planner.options);
  planStaging(program, scoring, scoring.rows, spare);
  planStaging(program, scoring, scoring.columns, spare);
  planStaging(program, weighing, weighing.columns, spare);
  planSums(scoring);
  planSums(weighing);

  int64_t owners = plan.countRowOwners(), own = kKeyBlock / owners;
  Place<> block{rows, kKeyBlock};
  plan.owners = {{{1, owners, own}, {0, rows}}, {{1, own / kLanes, kLanes}}, {1, kLanes}};
  plan.scores =
      Swizzle::find(block, {scoring.sums, plan.owners},
                    {.elementBytes = 4, .mostElements = rows * kKeyBlock + spare / 4, .fast = 1});
  Side weights = weighing.rows;
  weights.factor = weighing.columns.factor;
  int fast = matrix ? 1 : 0;
  Swizzle::Needs needs = weighing.needsOf(weights, fast);
  needs.mostElements += spare / needs.elementBytes;
  weighing.rows.swizzle =
      Swizzle::find(block, {plan.owners, weighing.readersOf(weighing.rows, fast)}, needs);

  weighing.tiles.loops = llvm::filter_to_vector(form.values.parallel, [&](Var var) {
    return !llvm::is_contained(form.rows, var) && var != form.columns.back();
  });
  for (const Side *side : {&weighing.rows, &weighing.columns})
    weighing.tiles.loops.push_back(
        program.makeLoop(program.ceilDiv(countPoints(program, side->loops), side->size())));
  plan.suits = findConditions(program, form);
  simplify(plan.suits);
  return plan;
}

} // namespace pleat::schedule::grid
