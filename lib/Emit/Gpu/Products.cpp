// A workgroup takes a tile of the result, and goes through the depth a slab at a time. It evaluates
// both factors of a slab into shared memory, with the depth outermost. Each invocation then reads
// vectors along both sides and updates its own few rows and columns, in the source's order. The
// next slab is fetched into registers meanwhile.
//
// Past the edges, the last row, column or depth stands in, and is not used. So nothing is padded
// with an identity, and the ops may be any.

#include "Emit/Gpu/Products.h"

#include "Analysis/Reordering.h"
#include "Emit/Gpu/Launch.h"
#include "Emit/Gpu/Stretches.h"
#include "Emit/Gpu/Tiling.h"
#include "Emit/Report.h"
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
/// Moves each depth of a slab on by a vector, so that stores along the depth spread over the banks.
constexpr int64_t kSkew = kLanes;
constexpr int64_t kFewestSlabs = 8;

/// The two operands of the term that is added to the accumulator, or none.
ArrayRef<const Node *> factorsOf(const Stage &stage) {
  if (stage.accumulators.size() != 1)
    return {};
  auto [self, init, update] = stage.accumulators.front();
  if (!update->name || update->operands.size() != 2 || !llvm::is_contained(update->operands, self))
    return {};
  const Node *term = update->operands[update->operands[0] == self];
  if (!term->name || term->operands.size() != 2 || term->canTrap() || update->canTrap() ||
      llvm::is_contained(reachableFrom(term), self))
    return {};
  return term->operands;
}

/// The parallel loops that only factor `number` depends on.
SmallVector<Var> ownLoops(const Stage &stage, int number) {
  ArrayRef<const Node *> factors = factorsOf(stage);
  return llvm::filter_to_vector(stage.parallel, [&](Var var) {
    return factors[number]->dependsOn(var) && !factors[1 - number]->dependsOn(var);
  });
}

/// Makes one loop of as many of the last of `loops` as have constant extents, and one more.
void mergeInnermost(Program &program, Stage &stage, SmallVector<Var> &loops) {
  while (loops.size() > 1 && loops.back()->extent.getConstant()) {
    Var inner = loops.pop_back_val();
    stage = mergeLoops(program, stage, loops.back(), inner);
  }
}

/// The rows or the columns.
struct Side {
  SmallVector<Var> loops;
  /// The number of the factor that they index.
  int factor;
  /// The points of each invocation, and the invocations of a workgroup along this side.
  int64_t points = kLanes, invocations = 1;

  int64_t size() const { return points * invocations; }
  int64_t pitch() const { return size() + kSkew; }
  /// Neighbouring invocations take neighbouring vectors, which lie in different banks.
  Index placeOf(const Index &invocation, int64_t point) const {
    return (invocation + point / kLanes * invocations) * kLanes + point % kLanes;
  }
};

struct Plan {
  Side rows, columns;
  SmallVector<Var> batch, depth;
  int64_t slab = 0;

  int64_t invocations() const { return rows.invocations * columns.invocations; }
};

/// Also merges the stage's loops.
Plan arrange(Emitter &emitter, Stage &stage) {
  Program &program = emitter.program;
  Stream output = streamOf(program, stage.stores.front());
  Plan plan{{output.sort(program, ownLoops(stage, 0)), 0},
            {output.sort(program, ownLoops(stage, 1)), 1}};
  if (output.strideOf(program, plan.rows.loops.back()) <
      output.strideOf(program, plan.columns.loops.back()))
    std::swap(plan.rows, plan.columns);
  plan.depth = stage.reduction;
  if (hasCombiners(stage, emitter.options))
    plan.depth = largestLoad(program, factorsOf(stage)[plan.rows.factor]).sort(program, plan.depth);
  for (SmallVector<Var> *loops : {&plan.rows.loops, &plan.columns.loops, &plan.depth})
    mergeInnermost(program, stage, *loops);
  plan.columns.loops = {plan.columns.loops.back()};
  plan.batch = llvm::filter_to_vector(stage.parallel, [&](Var var) {
    return !llvm::is_contained(plan.rows.loops, var) && var != plan.columns.loops.back();
  });
  return plan;
}

void chooseTiles(const Limits &limits, const Stage &stage, Plan &plan) {
  int64_t bytes = 4;
  for (const Node *node : {factorsOf(stage)[0], factorsOf(stage)[1], stage.accumulators[0].self})
    bytes = std::max(bytes, bytesOf(node->type));
  SmallVector<std::pair<int64_t, int64_t>> shapes;
  for (int64_t points : {kLanes, 2 * kLanes})
    for (int64_t invocations = 2; invocations <= 32; invocations *= 2)
      shapes.emplace_back(points, invocations);

  double lowest = std::numeric_limits<double>::infinity();
  Plan trial = plan;
  Side &rows = trial.rows, &columns = trial.columns;
  for (auto rowShape : shapes) {
    for (auto columnShape : shapes) {
      std::tie(rows.points, rows.invocations) = rowShape;
      std::tie(columns.points, columns.invocations) = columnShape;
      int64_t size = trial.invocations(), edge = rows.size() + columns.size();
      auto fits = [&](int64_t slab) {
        return slab * (rows.pitch() + columns.pitch()) * bytes <= limits.sharedBytes &&
               slab * edge <= kMaxFetched * size;
      };
      trial.slab = fits(16) ? 16 : 8;
      if (size > limits.workgroup || !fits(trial.slab) ||
          rows.points * columns.points * bytes > 256)
        continue;
      auto launched = static_cast<double>(estimatePoints(plan.batch) * size);
      for (const Side *side : {&rows, &columns})
        launched *=
            static_cast<double>(llvm::divideCeilSigned(estimatePoints(side->loops), side->size()));
      double step = static_cast<double>(rows.points * columns.points) +
                    kSharedCost * static_cast<double>(rows.points + columns.points) +
                    kFetchCost * static_cast<double>(edge) / static_cast<double>(size);
      // On a device that is not full, the time is nearly that of one invocation.
      double cost =
          step *
          (launched + std::max(static_cast<double>(limits.busyComputing) - launched, 0.0) * 0.75);
      if (cost < lowest)
        std::tie(lowest, plan) = std::pair(cost, trial);
    }
  }
}

/// Brings one factor into shared memory. Neighbouring invocations fetch neighbouring elements.
class Fetcher {
public:
  Fetcher(const Workgroup &group, const Plan &plan, const Side &side, const Stage &stage,
          Index origin)
      : emitter(group.emitter), program(emitter.program), side(side), slab(plan.slab),
        origin(std::move(origin)), formula(factorsOf(stage)[side.factor]),
        shared(group.share(formula->type, slab * side.pitch())), sides{side.loops},
        depths{plan.depth} {
    Stream stream = largestLoad(program, formula);
    isAlongDepth =
        stream.strideOf(program, plan.depth.back()) < stream.strideOf(program, side.loops.back());
    Tiling &fastest = isAlongDepth ? depths : sides;
    Var var = fastest.loops.back();
    if (stream.isAlignedAlong(program, var) && isVectorizable(stage, var) &&
        (fastest.loops.size() == 1 || var->extent.isMultipleOf(kLanes))) {
      fastest.along = var;
      fastest.lanes = kLanes;
    }
    lane = makeLane(program, fastest.lanes);
    int64_t run = (isAlongDepth ? slab : side.size()) / fastest.lanes;
    int64_t count = slab * side.size() / fastest.lanes;
    for (int64_t first = 0; first < count; first += group.size) {
      Index number = group.invocation + first;
      Index fast = assumeWithin(emitter, program.mod(number, run), run - 1) * fastest.lanes;
      Index slow = program.floorDiv(number, run);
      slots.push_back({isAlongDepth ? slow : fast, isAlongDepth ? fast : slow, count - 1 - number});
    }
  }

  SmallVector<Type> getTypes() const {
    return SmallVector<Type>(slots.size(),
                             lane ? VectorType::get(kLanes, formula->type) : formula->type);
  }

  Values fetch(const Point &batch, const Index &number) {
    Nodes formulas;
    for (const Slot &slot : slots) {
      Index along = program.floorDiv(origin + slot.place, sides.lanes);
      Index depth = program.floorDiv(number * slab + slot.depth, depths.lanes);
      Point point = batch + sides.pointsNear(emitter, along, lane)[0] +
                    depths.pointsNear(emitter, depth, lane)[0];
      formulas.append(instantiate(program, formula, point));
    }
    return Invocation(emitter).evaluate(lane, formulas);
  }

  /// Takes its own from the front of `fetched`.
  void share(ValueRange &fetched) {
    Index across = lane ? Index(lane) * (isAlongDepth ? side.pitch() : 1) : 0;
    Stores stores;
    for (auto [slot, value] : llvm::zip(slots, knownNodes(program, fetched, lane)))
      stores.push_back(
          {shared, {addressOf(slot.place, slot.depth) + across}, value, {slot.exists}});
    Invocation(emitter).store(lane, stores);
    fetched = fetched.drop_front(slots.size());
  }

  /// Makes the factor at `point` a load from shared memory.
  void bind(Point &point, const Index &place, const Index &depth) const {
    point.values[formula] = program.load(shared, addressOf(place, depth));
  }

private:
  struct Slot {
    Index place, depth, exists;
  };

  Index addressOf(const Index &place, const Index &depth) const {
    return depth * side.pitch() + place;
  }

  Emitter &emitter;
  Program &program;
  const Side &side;
  int64_t slab;
  Index origin;
  const Node *formula;
  Buffer *shared;
  Tiling sides, depths;
  bool isAlongDepth;
  Var lane;
  SmallVector<Slot> slots;
};

Index countPoints(Program &program, ArrayRef<Var> loops) {
  return Tiling{SmallVector<Var>(loops)}.countTiles(program);
}

Index countTiles(Program &program, const Side &side) {
  return program.ceilDiv(countPoints(program, side.loops), side.size());
}

void emitWorkgroup(const Workgroup &group, const Plan &plan, const Fold &fold, const Tiling &tiles,
                   const Stretch &stretch) {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  const Stage &stage = fold.stage;
  const Side &rows = plan.rows, &columns = plan.columns;
  Point batch = tiles.pointsOf(emitter, group.number, nullptr)[0];
  Index firstRow = batch.position.at(tiles.loops.end()[-2]) * rows.size();
  Index firstColumn = batch.position.at(tiles.loops.back()) * columns.size();
  Fetcher left(group, plan, rows, stage, firstRow), right(group, plan, columns, stage, firstColumn);

  // The invocation's own part of the result: each row, by each vector of columns.
  Var lane = makeLane(program, kLanes);
  Index y = program.floorDiv(group.invocation, columns.invocations);
  Index x = assumeWithin(emitter, program.mod(group.invocation, columns.invocations),
                         columns.invocations - 1);
  SmallVector<std::pair<Index, Index>> places;
  for (int64_t row : llvm::seq(rows.points))
    for (int64_t column = 0; column < columns.points; column += kLanes)
      places.emplace_back(rows.placeOf(y, row), columns.placeOf(x, column));
  auto pointAt = [&](const Index &row, const Index &column) {
    Tiling vectors{columns.loops, columns.loops.back(), kLanes};
    return batch + Tiling{rows.loops}.pointsNear(emitter, firstRow + row, nullptr)[0] +
           vectors.pointsNear(emitter, program.floorDiv(firstColumn + column, kLanes), lane)[0];
  };
  auto update = [&](const Index &depth, ValueRange sums) {
    Nodes next;
    for (auto [place, sum] : llvm::zip_equal(places, knownNodes(program, sums, lane))) {
      Point point;
      point.bind(stage.accumulators, sum);
      left.bind(point, place.first, depth);
      right.bind(point, place.second + lane, depth);
      next.append(instantiate(program, fold.getUpdates(), point));
    }
    return Invocation(emitter).evaluate(lane, next);
  };

  Index depth = countPoints(program, plan.depth);
  auto [begin, end] = stretch.boundsAt(emitter, batch, program.ceilDiv(depth, plan.slab));
  SmallVector<Type> types = left.getTypes();
  types.append(right.getTypes());
  auto fetch = [&](const Index &slab) {
    return emitter.branch(
        emitter.allHold(end - 1 - slab), types,
        [&] {
          Values fetched = left.fetch(batch, slab);
          fetched.append(right.fetch(batch, slab));
          return fetched;
        },
        [&] {
          return llvm::map_to_vector(types, [&](Type type) {
            return emitter.constant(emitter.builder.getZeroAttr(type));
          });
        });
  };

  Nodes starts;
  for (const auto &[row, column] : places)
    starts.append(instantiate(program, fold.getInits(), pointAt(row, column)));
  Values state = Invocation(emitter).evaluate(lane, starts);
  state.append(fetch(begin));
  state = emitter.loop(begin, end, 1, state, [&](const Index &slab, ValueRange now) {
    ValueRange fetched = now.drop_front(places.size());
    left.share(fetched);
    right.share(fetched);
    group.barrier();
    Values next = fetch(slab + 1);
    Index length = depth.isMultipleOf(plan.slab) ? plan.slab
                                                 : emitter.min(plan.slab, depth - slab * plan.slab);
    Values sums = emitter.loop(0, length, 1, now.take_front(places.size()), update);
    group.barrier();
    sums.append(next);
    return sums;
  });

  Stores stores;
  for (auto [place, sum] : llvm::zip(places, knownNodes(program, state, lane))) {
    Point point = pointAt(place.first, place.second);
    point.bind(stage.accumulators, sum);
    stores.append(instantiate(program, stage.stores, point));
  }
  Invocation(emitter).store(lane, stores);
}

} // namespace

bool isProduct(const Stage &stage) {
  ArrayRef<const Node *> factors = factorsOf(stage);
  if (factors.empty() || estimatePoints(stage.reduction) < kMinSide || stage.isEmpty())
    return false;
  return llvm::all_of(llvm::seq(2), [&](int number) {
    SmallVector<Var> loops = ownLoops(stage, number);
    Type type = factors[number]->type;
    return estimatePoints(loops) >= kMinSide && vectorWidthAt(type, 0) > 1 &&
           costOf(factors[number]) <= kMaxFactorCost &&
           llvm::all_of(loops, [&](Var var) { return isVectorizable(stage, var); });
  });
}

void launchProduct(Emitter &emitter, const Stage &source) {
  Program &program = emitter.program;
  Limits limits(emitter);
  Stage stage = source;
  Plan plan = arrange(emitter, stage);
  chooseTiles(limits, stage, plan);
  reportDecision(emitter, "a contraction in tiles of " + Twine(plan.rows.size()) + " x " +
                              Twine(plan.columns.size()) + " x " + Twine(plan.slab) +
                              " in shared memory, and " + Twine(plan.rows.points) + " x " +
                              Twine(plan.columns.points) + " in registers");
  Fold fold = foldOf(program, stage, emitter.options);
  Tiling tiles{plan.batch};
  for (const Side *side : {&plan.rows, &plan.columns})
    tiles.loops.push_back(program.makeLoop(countTiles(program, *side)));

  auto launchStretch = [&](const Fold &part, const Stretch &stretch) {
    Tiling all = tiles;
    if (stretch.part)
      all.loops.insert(all.loops.begin(), stretch.part);
    launch(emitter, all.countTiles(program), plan.invocations(),
           [&](const Workgroup &group) { emitWorkgroup(group, plan, part, all, stretch); });
  };
  launchInStretches(emitter, fold,
                    {.steps = program.ceilDiv(countPoints(program, plan.depth), plan.slab),
                     .fewestSteps = kFewestSlabs,
                     .mostSteps = kMaxIterations / (plan.slab + 2),
                     .invocations = tiles.countTiles(program) * plan.invocations(),
                     .busy = limits.busyComputing,
                     .launch = launchStretch});
}

} // namespace pleat::schedule::grid
