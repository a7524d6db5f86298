#include "Plan/Gpu/ProductPlan.h"

#include "Analysis/Reordering.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Support/Elements.h"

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
/// The most matrices of a team along a side, and how much less a multiply-add costs in one.
constexpr int64_t kMaxMatrices = 4;
constexpr double kMatrixSpeed = 8;
/// A matrix is read by so many lines at a time, and so many bytes of each.
constexpr int64_t kMatrixLines = 8, kMatrixLineBytes = 16;
/// The least that a GPU moves from its memory.
constexpr int64_t kSectorBytes = 32;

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

/// Says which loops are the rows, the columns and the depth, and merges them in `stage`.
ProductPlan arrangeLoops(const Planner &planner, Stage &stage, const Contraction &contraction) {
  Program &program = planner.program;
  AccessPattern output = patternOf(program, stage.stores.front());
  ProductPlan plan{
      .rows = {output.sort(program, contraction.ownLoops[0]), contraction.factor(0)},
      .columns = {output.sort(program, contraction.ownLoops[1]), contraction.factor(1)},
      .depth = stage.reduction};
  Var row = plan.rows.loops.back(), column = plan.columns.loops.back();
  bool isTransposed = output.strideOf(program, row) < output.strideOf(program, column);
  if (planner.choices.pick("lanes", {{row->name.str(), isTransposed ? 1 : kNextBest},
                                     {column->name.str(), isTransposed ? kNextBest : 1}}) == 0)
    std::swap(plan.rows, plan.columns);
  if (hasCombiners(stage, planner.options))
    plan.depth = largestLoad(program, plan.rows.factor).sort(program, plan.depth);
  for (SmallVector<Var> *loops : {&plan.rows.loops, &plan.columns.loops, &plan.depth})
    mergeInnermost(program, stage, *loops);
  // That has made new nodes of the factors.
  auto [self, init, update] = stage.accumulators.front();
  const Node *term = update->operands[update->operands[0] == self];
  int first = plan.rows.factor == contraction.factor(1);
  plan.rows.factor = term->operands[first];
  plan.columns.factor = term->operands[1 - first];
  plan.columns.loops = {plan.columns.loops.back()};
  plan.tiles.loops = llvm::filter_to_vector(stage.parallel, [&](Var var) {
    return !llvm::is_contained(plan.rows.loops, var) && var != plan.columns.loops.back();
  });
  return plan;
}

/// The factors become those that the instruction takes.
void pickInstruction(const Planner &planner, Stage &stage, ProductPlan &plan) {
  if (!findSummedProduct(stage, planner.options))
    return;
  Program &program = planner.program;
  const Node *&left = plan.rows.factor, *&right = plan.columns.factor;
  const DeviceMultiply *row = plan.instruction =
      pickMultiply(planner, left, right, [&](const DeviceMultiply &each) {
        return each.isMatrix() ? each.columns % kLanes == 0 && each.depth % kLanes == 0 &&
                                     each.rows % kLanes == 0
                               : estimate(plan.depth.back()->extent) >= kLanes;
      });
  if (plan.usesMatrices()) {
    std::tie(left, right) =
        std::pair(narrowTo(program, left, row->left), narrowTo(program, right, row->right));
    plan.members = planner.limits.subgroup;
  } else if (row) {
    std::tie(left, right) =
        std::tuple_cat(sumByDots(program, stage, plan.depth.back(), *row, {left, right}));
  }
}

class TileChooser {
public:
  TileChooser(const Planner &planner, ProductPlan &plan, int64_t bytes)
      : choices(planner.choices), limits(planner.limits), plan(plan), rows(plan.rows),
        columns(plan.columns), bytes(bytes),
        matrix(plan.usesMatrices() ? plan.instruction : nullptr),
        units(matrix ? Shape(matrix->rows, matrix->columns) : Shape(kLanes, kLanes)),
        slabUnit(matrix ? matrix->depth : kLanes) {}

  void choose();
  /// The shared memory that is left for gaps.
  int64_t countSpareBytes() const {
    return limits.sharedBytes - plan.countDrainBytes() -
           plan.buffers * plan.slab * countDepthBytes();
  }

private:
  using Shape = std::pair<int64_t, int64_t>;

  int64_t countDepthBytes() const {
    return rows.size() * bytesOf(rows.factor->type) +
           columns.size() * bytesOf(columns.factor->type);
  }
  /// The thickest slab that fits shared memory, with `fetched` words for each invocation.
  int64_t mostSlab(int64_t fetched) const {
    int64_t perWord = matrix ? 4 / bytesOf(rows.factor->type) : 1;
    return std::min((limits.sharedBytes - plan.countDrainBytes()) / countDepthBytes(),
                    fetched * perWord * plan.invocations() / (rows.size() + columns.size()));
  }
  double cost() const;
  /// Prices the workgroups that go with these points, each under the value of `setting`.
  SmallVector<Candidate> survey(ArrayRef<int64_t> rowPoints, ArrayRef<int64_t> columnPoints,
                                int64_t Side::*setting);
  void chooseTeams();

  Choices &choices;
  const Limits &limits;
  ProductPlan &plan;
  Side &rows, &columns;
  int64_t bytes;
  const DeviceMultiply *matrix;
  Shape units;
  int64_t slabUnit;
};

double TileChooser::cost() const {
  int64_t size = plan.invocations(), edge = rows.size() + columns.size();
  auto launched = static_cast<double>(estimatePoints(plan.tiles.loops) * size);
  for (const Side *side : {&rows, &columns})
    launched *=
        static_cast<double>(llvm::divideCeilSigned(estimatePoints(side->loops), side->size()));
  double team = static_cast<double>(rows.points * columns.points) / (matrix ? kMatrixSpeed : 1) +
                kSharedCost * static_cast<double>(rows.points + columns.points);
  double step = team / static_cast<double>(plan.members) +
                kFetchCost * static_cast<double>(edge) / static_cast<double>(size);
  // On a device that is not full, the time is nearly that of one invocation.
  return step *
         (launched + std::max(static_cast<double>(limits.busyComputing) - launched, 0.0) * 0.75);
}

SmallVector<Candidate> TileChooser::survey(ArrayRef<int64_t> rowPoints,
                                           ArrayRef<int64_t> columnPoints, int64_t Side::*setting) {
  auto shapesOf = [&](ArrayRef<int64_t> counts) {
    SmallVector<Shape> shapes;
    for (int64_t points : counts)
      for (int64_t teams = matrix ? 1 : 2; teams <= (matrix ? kMaxMatrices : 32); teams *= 2)
        shapes.emplace_back(points, teams);
    return shapes;
  };
  SmallVector<Candidate> candidates;
  for (Shape rowShape : shapesOf(rowPoints)) {
    for (Shape columnShape : shapesOf(columnPoints)) {
      std::tie(rows.points, rows.teams) = rowShape;
      std::tie(columns.points, columns.teams) = columnShape;
      // Matrices need gaps, and gain most by a second buffer.
      if (plan.invocations() <= limits.workgroup && mostSlab(kMaxFetched) >= 2 * slabUnit &&
          (!matrix ||
           5 * slabUnit * countDepthBytes() + plan.countDrainBytes() <= limits.sharedBytes) &&
          rows.points * columns.points * bytes <= kMaxSumBytes * plan.members)
        candidates.push_back({{rows.*setting, columns.*setting}, cost()});
    }
  }
  // The smallest tile fits any device.
  rows.teams = columns.teams = 1;
  rows.points = rowPoints.front();
  columns.points = columnPoints.front();
  candidates.push_back({{rows.*setting, columns.*setting}, kNever});
  return candidates;
}

void TileChooser::chooseTeams() {
  auto usualOf = [&](int64_t unit) {
    return matrix ? SmallVector<int64_t>{unit, 2 * unit, 4 * unit}
                  : SmallVector<int64_t>{unit, 2 * unit};
  };
  auto legalOf = [&](int64_t unit) {
    return Numbers{unit, (matrix ? kMaxMatrices * unit : kMaxPoints), unit};
  };
  SmallVector<int64_t> points =
      choices.pickNumbers("points", {legalOf(units.first), legalOf(units.second)},
                          2 * kMaxSumBytes * plan.members / bytes,
                          survey(usualOf(units.first), usualOf(units.second), &Side::points));
  // Whichever are taken, the thinnest slabs fit beside the drain.
  int64_t most = limits.mostInvocations / plan.members, room = limits.sharedBytes;
  if (matrix) {
    most = std::clamp<int64_t>(room / 2 / (units.first * units.second * 4), 1, most);
    room -= most * units.first * units.second * 4;
  }
  auto mostTeams = [&](int64_t own, const Side &side) {
    return Numbers{.most = std::clamp<int64_t>(
                       room / (2 * slabUnit * own * bytesOf(side.factor->type)), 1, most)};
  };
  std::array legal{mostTeams(points[0], rows), mostTeams(points[1], columns)};
  SmallVector<Candidate> candidates = survey(points[0], points[1], &Side::teams);
  llvm::erase_if(candidates, [&](const Candidate &each) {
    const llvm::json::Array &teams = *each.value.getAsArray();
    int64_t first = *teams[0].getAsInteger(), second = *teams[1].getAsInteger();
    return first > legal[0].most || second > legal[1].most || first * second > most;
  });
  SmallVector<int64_t> teams =
      choices.pickNumbers(matrix ? "subgroups" : "invocations", legal, most, candidates);
  std::tie(rows.points, rows.teams) = Shape(points[0], teams[0]);
  std::tie(columns.points, columns.teams) = Shape(points[1], teams[1]);
}

void TileChooser::choose() {
  chooseTeams();
  Numbers slabs{slabUnit,
                std::max(std::min(mostSlab(4 * kMaxFetched), kMaxSlab) / slabUnit, int64_t{1}) *
                    slabUnit,
                slabUnit};
  int64_t usual = matrix ? 2 * slabUnit : mostSlab(kMaxFetched) >= 16 ? 16 : 8;
  SmallVector<Candidate> depths = candidatesNear(usual, slabs);
  llvm::erase_if(depths,
                 [&](const Candidate &each) { return *each.value.getAsInteger() % slabUnit != 0; });
  plan.slab = choices.pickNumber("depth", slabs, depths);
  int64_t spare = countSpareBytes(), needed = plan.slab * countDepthBytes();
  if (spare >= needed && estimatePoints(plan.depth) > plan.slab)
    plan.buffers +=
        choices.pick("buffers", {{1, kNextBest}, {2, 2 * spare >= 3 * needed ? 1 : 2 * kNextBest}});
}

} // namespace

ThreadLayout ProductPlan::readersOf(const Side &side, int fast) const {
  if (usesMatrices()) {
    int64_t line = fast == 1           ? instruction->depth
                   : &side == &columns ? instruction->columns
                                       : instruction->rows;
    return {{{1 - fast, kMatrixLines}},
            {},
            {fast, std::min(line, kMatrixLineBytes / bytesOf(columns.factor->type))}};
  }
  auto digitOf = [&](const Side &each) {
    return ThreadLayout::Digit{&each == &side ? 0 : ThreadLayout::kRepeats, each.teams, kLanes};
  };
  return {{digitOf(rows), digitOf(columns)},
          {{1, slab}, {0, side.points / kLanes, side.teams * kLanes}},
          {0, kLanes}};
}

Swizzle::Needs ProductPlan::needsOf(const Side &side, int fast) const {
  return {bytesOf(side.factor->type), side.size() * slab, fast,
          usesMatrices() ? std::optional(kMatrixLineBytes) : std::nullopt};
}

int64_t ProductPlan::countDrainBytes() const {
  return usesMatrices() ? 4 * rows.teams * columns.teams * instruction->rows * instruction->columns
                        : 0;
}

int64_t ProductPlan::countSlabBytes(const Side &side) const {
  return side.size() * slab * bytesOf(side.factor->type);
}

/// Neighbouring invocations fetch neighbouring elements.
void planStaging(Program &program, const ProductPlan &plan, Side &side, int64_t spareBytes) {
  AccessPattern access = largestLoad(program, side.factor);
  int along =
      access.strideOf(program, plan.depth.back()) < access.strideOf(program, side.loops.back());
  ArrayRef<Var> fastest = along == 1 ? ArrayRef(plan.depth) : ArrayRef(side.loops);
  Var var = fastest.back();
  bool takesVectors = isAlignedAlong(program, access, var) &&
                      isVectorizable(plan.merging.stage, var) &&
                      (fastest.size() == 1 || var->extent.isMultipleOf(kLanes));
  // A matrix can be read either way round.
  int fast = plan.usesMatrices() ? along : 0;
  Swizzle::Needs needs = plan.needsOf(side, fast);
  needs.mostElements += spareBytes / plan.buffers / needs.elementBytes / kLanes * kLanes;
  Place<> shape{side.size(), plan.slab};
  int64_t lanes = takesVectors ? kLanes : 1, fewest = INT64_MAX;
  for (int64_t run : {INT64_MAX, kSectorBytes / (lanes * needs.elementBytes)}) {
    for (int64_t apart = 1; fewest > 0 && apart <= kMatrixLines; apart *= 2) {
      ThreadLayout fetched =
          ThreadLayout::spread(shape, along, lanes, plan.invocations(), apart, run);
      Swizzle swizzle = Swizzle::find(shape, {fetched, plan.readersOf(side, fast)}, needs);
      if (swizzle.conflicts < fewest &&
          (fewest == INT64_MAX || fetched.countSlots() == side.fetched.countSlots()))
        std::tie(side.fetched, side.swizzle, fewest) =
            std::tuple(fetched, swizzle, swizzle.conflicts);
    }
  }
}

void planSums(ProductPlan &plan) {
  const Side &rows = plan.rows, &columns = plan.columns;
  if (plan.usesMatrices()) {
    plan.drain = {{rows.teams * columns.teams * plan.instruction->rows, plan.instruction->columns}};
    plan.sums = ThreadLayout::spread(plan.drain.shape, 1, kLanes, plan.invocations());
    return;
  }
  // Neighbouring invocations take neighbouring vectors, which lie in different banks.
  plan.sums = {{{0, rows.teams, kLanes}, {1, columns.teams, kLanes}},
               {{0, rows.points / kLanes, rows.teams * kLanes},
                {0, kLanes},
                {1, columns.points / kLanes, columns.teams * kLanes}},
               {1, kLanes}};
}

std::optional<Contraction> findTiledProduct(const Stage &stage, const CodegenOptions &options) {
  std::optional<Contraction> found = findContraction(stage, options);
  if (!found || stage.isEmpty() || estimatePoints(stage.reduction) == 0 ||
      elementBytesOf(*found, stage) > 8)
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
  pickInstruction(planner, stage, plan);
  TileChooser chooser(planner, plan, elementBytesOf(contraction, stage));
  chooser.choose();
  plan.merging = makeMerging(program, stage, planner.options);
  planSums(plan);
  for (Side *side : {&plan.rows, &plan.columns}) {
    planStaging(program, plan, *side, chooser.countSpareBytes() / 2);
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
