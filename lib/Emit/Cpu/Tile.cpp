#include "Emit/Cpu/Tile.h"

#include "Algorithms/Extremes.h"
#include "Algorithms/Narrowing.h"
#include "Analysis/Reordering.h"
#include "Emit/Cpu/Multiplies.h"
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
        reducesLanes(llvm::is_contained(tile.reduction, plan.lane)), whole(tile),
        order(tile.reduction) {
    for (Var var : tile.parallel)
      if (var != plan.together)
        others = repeat(others, var, 0, plan.copiesOf(var));
    // The operand with most copies is then loaded just before its uses, and the others stay.
    for (int64_t copy : llvm::seq(plan.copiesOf(plan.together))) {
      for (Substitution place : others) {
        if (plan.together)
          place[plan.together] = copy;
        points.push_back(program.rewrite(tile, {place}));
      }
    }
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
    if (plan.halvesSums)
      return emitHalvedSums();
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

  /// Adds the halves of each of `sums` until one lane is left of each, side by side.
  Value halve(Values sums) {
    ImplicitLocOpBuilder &builder = emitter.builder;
    for (int64_t width = plan.countSums(); width > 1; width /= 2) {
      Values next;
      for (size_t first = 0; first < sums.size(); first += 2) {
        int64_t count = std::min<int64_t>(std::ssize(sums), 2);
        SmallVector<int64_t> halves[2];
        for (int64_t place : llvm::seq(count * cast<VectorType>(sums[0].getType()).getDimSize(0)))
          halves[place % width >= width / 2].push_back(place);
        auto pick = [&](ArrayRef<int64_t> places) {
          return vector::ShuffleOp::create(builder, sums[first], sums[first + count - 1], places);
        };
        Value low = pick(halves[0]);
        Value high = pick(halves[1]);
        next.push_back(plan.dot ? Value(arith::AddIOp::create(builder, low, high))
                                : arith::AddFOp::create(builder, low, high));
      }
      sums = next;
    }
    return sums.front();
  }

  void emitHalvedSums() {
    SmallVector<Combiner> combiners;
    Values sums = reduceToVectors(combiners);
    int64_t count = plan.copiesOf(plan.together);
    Var side = plan.together ? program.makeLoop(count) : nullptr;
    std::vector<Store> stores;
    for (auto [number, place] : llvm::enumerate(others)) {
      Value sum = halve(llvm::map_to_vector(
          llvm::seq(count), [&](int64_t copy) { return sums[number + copy * others.size()]; }));
      if (side)
        place[plan.together] = side;
      else
        sum = vector::ExtractOp::create(emitter.builder, sum, 0);
      const Node *total = program.apply(plan.dot ? arith::AddIOp::getOperationName()
                                                 : arith::AddFOp::getOperationName(),
                                        whole.accumulators.front().init, program.known(sum, side));
      llvm::append_range(stores,
                         program.rewrite(epilogueOf(program, whole, total), {place}).stores);
    }
    evaluateStores(emitter, side, stores);
  }

  /// Each lane of each chain starts from the identity. Gives a vector for each accumulator.
  Values reduceToVectors(SmallVectorImpl<Combiner> &combiners) {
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
    Values partial =
        reduce(0, {Substitution()}, std::nullopt,
               evaluate(emitter, plan.dot ? program.makeLoop(plan.countSums()) : lane, identities));

    for (size_t number = combiners.size(); number < partial.size(); ++number) {
      Value &all = partial[number % combiners.size()];
      all = foldedCombination(emitter.builder, program.location,
                              combiners[number % combiners.size()].kind, all, partial[number]);
    }
    partial.resize(combiners.size());
    return partial;
  }

  /// The start value joins at the end.
  Values reduceAcrossLanes() {
    SmallVector<Combiner> combiners;
    Values vectors = reduceToVectors(combiners), finals = evaluate(emitter, nullptr, inits());
    for (auto [all, final, combiner] : llvm::zip_equal(vectors, finals, combiners))
      final = vector::ReductionOp::create(emitter.builder, combiner.kind, all, final,
                                          arith::FastMathFlags::reassoc);
    return finals;
  }

  /// Emits the loops from `level` inwards. `steps` are the points that one trip visits.
  Values reduce(size_t level, ArrayRef<Substitution> steps, const std::optional<Index> &guard,
                ValueRange carried) {
    if (level == order.size())
      return update(steps, guard, carried);
    Var var = order[level];
    Index width = plan.widthOf(var), size = plan.spanOf(var);
    Index end = program.multiply(emitter.floorDiv(var->extent, size), size);
    Values values = emitter.loop(0, end, size, carried, [&](const Index &origin, ValueRange now) {
      return reduce(level + 1, repeat(steps, var, origin, plan.copiesOf(var)), guard, now);
    });
    return emitter.loop(end, var->extent, width, values, [&](const Index &origin, ValueRange now) {
      bool isPartial = !var->extent.isMultipleOf(width);
      return reduce(level + 1, repeat(steps, var, origin, 1),
                    isPartial ? var->extent - 1 - origin - lane : guard, now);
    });
  }

  Values update(ArrayRef<Substitution> steps, const std::optional<Index> &guard,
                ValueRange carried) {
    advance(std::ssize(steps));
    if (plan.dot)
      return addDots(steps, guard, carried);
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

  Values addDots(ArrayRef<Substitution> steps, const std::optional<Index> &guard, Values sums) {
    Nodes factors;
    SmallVector<std::pair<Multiply, size_t>> uses;
    Type narrow = emitter.builder.getIntegerType(plan.dot->first.bits);
    for (auto [number, step] : llvm::enumerate(steps)) {
      for (auto [place, point] : llvm::enumerate(points)) {
        for (auto [product, multiply] : llvm::zip_equal(
                 listAddends(point.accumulators.front().update->operands[1]), plan.products)) {
          uses.emplace_back(multiply, number % chains * points.size() + place);
          for (const Node *factor : product->operands) {
            factor = program.rewrite(truncateEarly(program, factor, narrow),
                                     {.substitution = step, .protect = guard});
            factors.push_back(guard ? program.choose({*guard}, factor, program.zero(narrow))
                                    : factor);
          }
        }
      }
    }
    Values values = evaluate(emitter, lane, factors);
    for (auto [number, use] : llvm::enumerate(uses))
      sums[use.second] = multiplyAdd(emitter, use.first, values[2 * number], values[2 * number + 1],
                                     sums[use.second]);
    return sums;
  }

  Emitter &emitter;
  Program &program;
  const Tile &plan;
  Var lane;
  bool reducesLanes;
  const Stage &whole;
  SmallVector<Var> order;
  /// The unrolled points of the parallel loops, but for the one whose sums are added together.
  std::vector<Substitution> others{1};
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
