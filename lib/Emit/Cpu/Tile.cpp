#include "Emit/Cpu/Tile.h"

#include "Algorithms/Extremes.h"
#include "Analysis/Reordering.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Evaluator.h"
#include "Formula/Loops.h"
#include "Upstream/Combine.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

using Nodes = SmallVector<const Node *>;

class TileEmitter {
public:
  TileEmitter(Emitter &emitter, const Stage &tile, const Tile &plan)
      : emitter(emitter), program(emitter.program), plan(plan),
        lane(plan.lane ? program.makeLoop(plan.widthOf(plan.lane)) : nullptr),
        reducesLanes(llvm::is_contained(tile.reduction, plan.lane)), order(tile.reduction) {
    std::vector<Substitution> places(1);
    for (Var var : tile.parallel)
      places = repeat(places, var, 0, plan.copiesOf(var));
    for (const Substitution &place : places)
      points.push_back(program.rewrite(tile, {place}));
    if (reducesLanes) {
      chains = plan.copiesOf(plan.lane);
      llvm::erase_if(order, [&](Var var) { return plan.sizeOf(var) > 1; });
      for (Var var : tile.reduction)
        if (plan.sizeOf(var) > 1)
          order.push_back(var);
    }
  }

  void emit() {
    std::vector<Store> stores;
    Values finals = reducesLanes ? reduceAcrossLanes() : reduceInEachLane();
    Var storeLane = reducesLanes ? nullptr : lane;
    const Value *next = finals.begin();
    for (const Stage &point : points) {
      Nodes known;
      for (size_t count = 0; count < point.accumulators.size(); ++count)
        known.push_back(program.known(*next++, storeLane));
      llvm::append_range(stores, epilogueOf(program, point, known).stores);
    }
    if (order.empty())
      advance(1);
    evaluateStores(emitter, storeLane, stores);
  }

private:
  void advance(int64_t steps) {
    if (lane)
      advanceStreams(emitter, emitter.streams, steps * std::ssize(points) * plan.lanes);
  }

  /// Each of `places` again for each of `copies` steps of `var` from `origin`.
  std::vector<Substitution> repeat(ArrayRef<Substitution> places, Var var, const Index &origin,
                                   int64_t copies) const {
    std::vector<Substitution> result;
    for (const Substitution &place : places) {
      for (int64_t copy = 0; copy < copies; ++copy) {
        Index start = origin + plan.widthOf(var) * copy;
        result.emplace_back(place)[var] = var == plan.lane ? start + lane : start;
      }
    }
    return result;
  }

  Nodes inits() const {
    Nodes nodes;
    for (const Stage &point : points)
      for (const Accumulator &accumulator : point.accumulators)
        nodes.push_back(accumulator.init);
    return nodes;
  }

  Values reduceInEachLane() {
    if (points.front().accumulators.empty())
      return {};
    return reduce(0, {Substitution()}, std::nullopt, evaluate(emitter, lane, inits()));
  }

  /// Each lane of each chain starts from the identity, and the start value joins at the end.
  Values reduceAcrossLanes() {
    SmallVector<Combiner> combiners;
    for (Stage &point : points) {
      for (Accumulator &accumulator : point.accumulators) {
        std::optional<Combiner> combiner = matchCombiner(point, accumulator, emitter.options);
        if (!combiner)
          llvm_unreachable("the plan checked the combiners");
        accumulator.update = combine(program, accumulator, combiner->term);
        // The simpler update must not start from the usual identity, which is a NaN.
        if (simplifyNumberExtreme(program, accumulator) != accumulator.update)
          combiner->identity = cast<TypedAttr>(accumulator.init->attribute);
        combiners.push_back(*combiner);
      }
    }
    Nodes identities;
    for (int64_t chain = 0; chain < chains; ++chain)
      for (const Combiner &combiner : combiners)
        identities.push_back(program.constant(combiner.identity));
    Values partial = reduce(0, {Substitution()}, std::nullopt, evaluate(emitter, lane, identities));

    Values finals = evaluate(emitter, nullptr, inits());
    for (auto [number, final, combiner] : llvm::enumerate(finals, combiners)) {
      Value all = partial[number];
      for (int64_t chain = 1; chain < chains; ++chain)
        all = foldedCombination(emitter.builder, program.location, combiner.kind, all,
                                partial[chain * finals.size() + number]);
      final = vector::ReductionOp::create(emitter.builder, combiner.kind, all, final,
                                          arith::FastMathFlags::reassoc);
    }
    return finals;
  }

  /// Emits the loops from `level` inwards. `steps` are the points that one trip visits.
  Values reduce(size_t level, ArrayRef<Substitution> steps, const std::optional<Index> &guard,
                ValueRange carried) {
    if (level == order.size())
      return update(steps, guard, carried);
    Var var = order[level];
    Index width = plan.widthOf(var), size = plan.spanOf(var);
    Index whole = program.multiply(emitter.floorDiv(var->extent, size), size);
    Values values = emitter.loop(0, whole, size, carried, [&](const Index &origin, ValueRange now) {
      return reduce(level + 1, repeat(steps, var, origin, plan.copiesOf(var)), guard, now);
    });
    return emitter.loop(whole, var->extent, width, values,
                        [&](const Index &origin, ValueRange now) {
                          bool isPartial = !var->extent.isMultipleOf(width);
                          return reduce(level + 1, repeat(steps, var, origin, 1),
                                        isPartial ? var->extent - 1 - origin - lane : guard, now);
                        });
  }

  Values update(ArrayRef<Substitution> steps, const std::optional<Index> &guard,
                ValueRange carried) {
    advance(std::ssize(steps));
    Nodes state =
        llvm::map_to_vector(carried, [&](Value value) { return program.known(value, lane); });
    size_t count = points.front().accumulators.size();
    for (auto [number, step] : llvm::enumerate(steps)) {
      for (auto [place, point] : llvm::enumerate(points)) {
        MutableArrayRef<const Node *> own =
            MutableArrayRef(state).slice((number % chains * points.size() + place) * count, count);
        Rewrite change = withAccumulators(point, own);
        change.substitution = step;
        change.protect = guard;
        for (auto [value, accumulator] : llvm::zip_equal(own, point.accumulators)) {
          const Node *next = program.rewrite(simplifyNumberExtreme(program, accumulator), change);
          value = guard ? program.choose({*guard}, next, value) : next;
        }
      }
    }
    return evaluate(emitter, lane, state);
  }

  Emitter &emitter;
  Program &program;
  const Tile &plan;
  Var lane;
  bool reducesLanes;
  SmallVector<Var> order;
  /// The stage at each unrolled point of its parallel loops.
  std::vector<Stage> points;
  /// Independent accumulators for each point.
  int64_t chains = 1;
};

} // namespace

void emitTile(Emitter &emitter, const Stage &tile, const Tile &plan) {
  TileEmitter(emitter, tile, plan).emit();
}

} // namespace pleat::schedule
