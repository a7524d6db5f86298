// A workgroup takes a tile of the result, and goes through the depth a slab at a time. It evaluates
// both factors of a slab into shared memory, with the depth outermost. Each invocation then reads
// vectors along both sides and updates its own few rows and columns, in the source's order. The
// next slab is fetched into registers meanwhile.
//
// Past the edges, the last row, column or depth stands in, and is not used. So nothing is padded
// with an identity, and the ops may be any.

#include "Emit/Gpu/Methods.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Neighbouring invocations take neighbouring vectors, which lie in different banks.
Index placeOf(const Side &side, const Index &invocation, int64_t point) {
  return (invocation + point / kLanes * side.invocations) * kLanes + point % kLanes;
}

/// Brings one factor into shared memory.
class Fetcher {
public:
  Fetcher(const Workgroup &group, const ProductPlan &plan, const Side &side, Index origin)
      : emitter(group.emitter), program(emitter.program), side(side), slab(plan.slab),
        origin(std::move(origin)), formula(side.factor),
        shared(group.share(formula->type, slab * side.pitch())), sides{side.loops},
        depths{plan.depth} {
    bool isAlongDepth = side.fetchesAlongDepth;
    Tiling &fastest = isAlongDepth ? depths : sides;
    if (side.fetchesVectors) {
      fastest.along = fastest.loops.back();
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
      Point point = batch + pointsNear(emitter, sides, along, lane)[0] +
                    pointsNear(emitter, depths, depth, lane)[0];
      formulas.append(instantiate(program, formula, point));
    }
    return Invocation(emitter).evaluate(lane, formulas);
  }

  /// Takes its own from the front of `fetched`.
  void share(ValueRange &fetched) {
    Index across = lane ? Index(lane) * (side.fetchesAlongDepth ? side.pitch() : 1) : 0;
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
  Var lane;
  SmallVector<Slot> slots;
};

void emitWorkgroup(const Workgroup &group, const ProductPlan &plan, const MergingStage &merging,
                   const Tiling &tiles, const Part &part) {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  const Stage &stage = merging.stage;
  const Side &rows = plan.rows, &columns = plan.columns;
  Point batch = pointsOf(emitter, tiles, group.number, nullptr)[0];
  Index firstRow = batch.position.at(tiles.loops.end()[-2]) * rows.size();
  Index firstColumn = batch.position.at(tiles.loops.back()) * columns.size();
  Fetcher left(group, plan, rows, firstRow), right(group, plan, columns, firstColumn);

  // The invocation's own part of the result: each row, by each vector of columns.
  Var lane = makeLane(program, kLanes);
  Index y = program.floorDiv(group.invocation, columns.invocations);
  Index x = assumeWithin(emitter, program.mod(group.invocation, columns.invocations),
                         columns.invocations - 1);
  SmallVector<std::pair<Index, Index>> places;
  for (int64_t row : llvm::seq(rows.points))
    for (int64_t column = 0; column < columns.points; column += kLanes)
      places.emplace_back(placeOf(rows, y, row), placeOf(columns, x, column));
  auto pointAt = [&](const Index &row, const Index &column) {
    Tiling vectors{columns.loops, columns.loops.back(), kLanes};
    return batch + pointsNear(emitter, Tiling{rows.loops}, firstRow + row, nullptr)[0] +
           pointsNear(emitter, vectors, program.floorDiv(firstColumn + column, kLanes), lane)[0];
  };
  auto update = [&](const Index &depth, ValueRange sums) {
    Nodes next;
    for (auto [place, sum] : llvm::zip_equal(places, knownNodes(program, sums, lane))) {
      Point point;
      point.bind(stage.accumulators, sum);
      left.bind(point, place.first, depth);
      right.bind(point, place.second + lane, depth);
      next.append(instantiate(program, merging.getUpdates(), point));
    }
    return Invocation(emitter).evaluate(lane, next);
  };

  Index depth = countPoints(program, plan.depth);
  auto [begin, end] = part.boundsAt(emitter, batch, program.ceilDiv(depth, plan.slab));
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
    starts.append(instantiate(program, merging.getInits(), pointAt(row, column)));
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

void launchProduct(Emitter &emitter, const ProductPlan &plan, const Cut &cut) {
  launchInParts(emitter, plan.merging, cut, [&](const MergingStage &merging, const Part &part) {
    Tiling tiles = plan.tiles;
    if (part.number)
      tiles.loops.insert(tiles.loops.begin(), part.number);
    launch(emitter, tiles.countTiles(emitter.program), plan.invocations(),
           [&](const Workgroup &group) { emitWorkgroup(group, plan, merging, tiles, part); });
  });
}

} // namespace pleat::schedule::grid
