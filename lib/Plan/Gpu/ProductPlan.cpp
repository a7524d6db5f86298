#include "Plan/Gpu/ProductPlan.h"

#include "Analysis/Reordering.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr int64_t kMinSide = 8;
/// A factor's formula is repeated for each element that an invocation fetches.
constexpr int kMaxFactorCost = 64;
/// What a load from shared memory and a fetch into it cost, in multiply-adds.
constexpr double kSharedCost = 2, kFetchCost = 10;
/// The elements of a slab that an invocation may hold while it works on the one before.
constexpr int64_t kMaxFetched = 16;
/// The bytes of sums that an invocation may hold.
constexpr int64_t kMaxSumBytes = 256;
constexpr int64_t kMaxPoints = 16, kMaxSlab = 64, kFewestSlabs = 8;

/// Makes one loop of as many of the last of `loops` as have constant extents, and one more.
void mergeInnermost(Program &program, Stage &stage, SmallVector<Var> &loops) {
  while (loops.size() > 1 && loops.back()->extent.getConstant()) {
    Var inner = loops.pop_back_val();
    stage = mergeLoops(program, stage, loops.back(), inner);
  }
}

/// The bytes that an element of a tile may take.
int64_t elementBytesOf(const Contraction &contraction, const Stage &stage) {
  return std::max({int64_t(4), bytesOf(contraction.factor(0)->type),
                   bytesOf(contraction.factor(1)->type),
                   bytesOf(stage.accumulators.front().self->type)});
}

/// The longest side of a tile, if both are so long and the slab is the thinnest.
int64_t longestSide(const Limits &limits, int64_t bytes) {
  return limits.sharedBytes / (2 * kLanes * bytes) - kLanes;
}

/// Says which loops are the rows, the columns and the depth, and merges them in `stage`.
ProductPlan arrangeLoops(const Planner &planner, Stage &stage, const Contraction &contraction) {
  Program &program = planner.program;
  AccessPattern output = patternOf(program, stage.stores.front());
  ProductPlan plan{.rows = {output.sort(program, contraction.ownLoops[0]), 0},
                   .columns = {output.sort(program, contraction.ownLoops[1]), 1},
                   .depth = stage.reduction};
  Var row = plan.rows.loops.back(), column = plan.columns.loops.back();
  bool isTransposed = output.strideOf(program, row) < output.strideOf(program, column);
  if (planner.choices.pick("lanes", {{row->name.str(), isTransposed ? 1 : kNextBest},
                                     {column->name.str(), isTransposed ? kNextBest : 1}}) == 0)
    std::swap(plan.rows, plan.columns);
  if (hasCombiners(stage, planner.options))
    plan.depth =
        largestLoad(program, contraction.factor(plan.rows.number)).sort(program, plan.depth);
  for (SmallVector<Var> *loops : {&plan.rows.loops, &plan.columns.loops, &plan.depth})
    mergeInnermost(program, stage, *loops);
  plan.columns.loops = {plan.columns.loops.back()};
  plan.tiles.loops = llvm::filter_to_vector(stage.parallel, [&](Var var) {
    return !llvm::is_contained(plan.rows.loops, var) && var != plan.columns.loops.back();
  });
  return plan;
}

class TileChooser {
public:
  TileChooser(const Planner &planner, ProductPlan &plan, int64_t bytes)
      : choices(planner.choices), limits(planner.limits), plan(plan), rows(plan.rows),
        columns(plan.columns), bytes(bytes) {}

  void choose();

private:
  using Shape = std::pair<int64_t, int64_t>;

  /// The thickest slab that fits shared memory, with `fetched` elements for each invocation.
  int64_t mostSlab(int64_t fetched) const {
    return std::min(limits.sharedBytes / ((rows.pitch() + columns.pitch()) * bytes),
                    fetched * plan.invocations() / (rows.size() + columns.size()));
  }
  double cost() const;
  /// Prices the workgroups that go with these points, each under the value of `setting`.
  SmallVector<Candidate> survey(ArrayRef<int64_t> rowPoints, ArrayRef<int64_t> columnPoints,
                                int64_t Side::*setting);

  Choices &choices;
  const Limits &limits;
  ProductPlan &plan;
  Side &rows, &columns;
  int64_t bytes;
};

double TileChooser::cost() const {
  int64_t size = plan.invocations(), edge = rows.size() + columns.size();
  auto launched = static_cast<double>(estimatePoints(plan.tiles.loops) * size);
  for (const Side *side : {&rows, &columns})
    launched *=
        static_cast<double>(llvm::divideCeilSigned(estimatePoints(side->loops), side->size()));
  double step = static_cast<double>(rows.points * columns.points) +
                kSharedCost * static_cast<double>(rows.points + columns.points) +
                kFetchCost * static_cast<double>(edge) / static_cast<double>(size);
  // On a device that is not full, the time is nearly that of one invocation.

  return step *
         (launched + std::max(static_cast<double>(limits.busyComputing) - launched, 0.0) * 0.75);
}

SmallVector<Candidate> TileChooser::survey(ArrayRef<int64_t> rowPoints,
                                           ArrayRef<int64_t> columnPoints, int64_t Side::*setting) {
  auto shapesOf = [](ArrayRef<int64_t> counts) {
    SmallVector<Shape> shapes;
    for (int64_t points : counts)
      for (int64_t invocations = 2; invocations <= 32; invocations *= 2)
        shapes.emplace_back(points, invocations);
    return shapes;
  };
  SmallVector<Candidate> candidates;
  for (Shape rowShape : shapesOf(rowPoints)) {
    for (Shape columnShape : shapesOf(columnPoints)) {
      std::tie(rows.points, rows.invocations) = rowShape;
      std::tie(columns.points, columns.invocations) = columnShape;
      if (plan.invocations() <= limits.workgroup && mostSlab(kMaxFetched) >= 2 * kLanes &&
          rows.points * columns.points * bytes <= kMaxSumBytes)
        candidates.push_back({{rows.*setting, columns.*setting}, cost()});
    }
  }
  // The smallest tile fits any device.
  rows.invocations = columns.invocations = 1;
  rows.points = rowPoints.front();
  columns.points = columnPoints.front();
  candidates.push_back({{rows.*setting, columns.*setting}, kNever});
  return candidates;
}

void TileChooser::choose() {
  int64_t longest = longestSide(limits, bytes);
  Numbers each{kLanes, std::min(kMaxPoints, longest), kLanes};
  std::array usual{kLanes, 2 * kLanes};
  SmallVector<int64_t> points = choices.pickNumbers(
      "points", {each, each}, 2 * kMaxSumBytes / bytes, survey(usual, usual, &Side::points));
  auto legal = llvm::map_to_vector(points, [&](int64_t own) {
    return Numbers{.most = std::min(limits.mostInvocations, longest / own)};
  });
  SmallVector<int64_t> invocations =
      choices.pickNumbers("invocations", legal, limits.mostInvocations,
                          survey(points[0], points[1], &Side::invocations));
  std::tie(rows.points, rows.invocations) = Shape(points[0], invocations[0]);
  std::tie(columns.points, columns.invocations) = Shape(points[1], invocations[1]);
  Numbers slabs{kLanes, std::clamp(mostSlab(4 * kMaxFetched) / kLanes * kLanes, kLanes, kMaxSlab),
                kLanes};
  plan.slab = choices.pickNumber("depth", slabs,
                                 candidatesNear(mostSlab(kMaxFetched) >= 16 ? 16 : 8, slabs));
}

/// Neighbouring invocations fetch neighbouring elements.
void planFetch(Program &program, const Stage &stage, ArrayRef<Var> depth, Side &side) {
  AccessPattern access = largestLoad(program, side.factor);
  side.fetchesAlongDepth =
      access.strideOf(program, depth.back()) < access.strideOf(program, side.loops.back());
  ArrayRef<Var> fastest = side.fetchesAlongDepth ? depth : ArrayRef(side.loops);
  Var var = fastest.back();
  side.fetchesVectors = isAlignedAlong(program, access, var) && isVectorizable(stage, var) &&
                        (fastest.size() == 1 || var->extent.isMultipleOf(kLanes));
}

} // namespace

std::optional<Contraction> findTiledProduct(const Stage &stage, const CodegenOptions &options) {
  std::optional<Contraction> found = findContraction(stage, options);
  if (!found || stage.isEmpty() || estimatePoints(stage.reduction) == 0 ||
      longestSide(Limits(options.target), elementBytesOf(*found, stage)) < kLanes)
    return std::nullopt;
  for (int side : {0, 1})
    if (vectorWidthAt(found->factor(side)->type, 0) == 1 ||
        !llvm::all_of(found->ownLoops[side], [&](Var var) { return isVectorizable(stage, var); }))
      return std::nullopt;
  return found;
}

bool isWorthTiles(const Stage &stage, const CodegenOptions &options) {
  std::optional<Contraction> found = findTiledProduct(stage, options);
  return found && estimatePoints(stage.reduction) >= kMinSide &&
         llvm::all_of(llvm::seq(2), [&](int side) {
           return estimatePoints(found->ownLoops[side]) >= kMinSide &&
                  costOf(found->factor(side)) <= kMaxFactorCost;
         });
}

ProductPlan planProduct(const Planner &planner, Stage stage, const Contraction &contraction) {
  Program &program = planner.program;
  ProductPlan plan = arrangeLoops(planner, stage, contraction);
  TileChooser(planner, plan, elementBytesOf(contraction, stage)).choose();
  plan.merging = makeMerging(program, stage, planner.options);
  // Merging loops has made new nodes of the factors.
  auto [self, init, update] = plan.merging.stage.accumulators.front();
  const Node *term = update->operands[update->operands[0] == self];
  for (Side *side : {&plan.rows, &plan.columns}) {
    side->factor = term->operands[side->number];
    planFetch(program, stage, plan.depth, *side);
    plan.tiles.loops.push_back(
        program.makeLoop(program.ceilDiv(countPoints(program, side->loops), side->size())));
  }
  return plan;
}

Cut planCut(const Planner &planner, const ProductPlan &plan) {
  Program &program = planner.program;
  return planner.pickCut(plan.merging,
                         {.steps = program.ceilDiv(countPoints(program, plan.depth), plan.slab),
                          .unit = 1,
                          .worthSteps = kFewestSlabs,
                          .mostSteps = kMaxIterations / (plan.slab + 2),
                          .invocations = plan.countInvocations(program),
                          .busy = planner.limits.busyComputing});
}

} // namespace pleat::schedule::grid
