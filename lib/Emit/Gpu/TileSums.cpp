#include "Emit/Gpu/TileSums.h"

#include "Dialect/Device/Ops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

enum MatrixRole : uint8_t { kLeftMatrix, kRightMatrix, kSumMatrix };

device::MatrixType matrixOf(const DeviceMultiply &row, Type element, MatrixRole role) {
  if (role != kSumMatrix && (role == kLeftMatrix ? row.left : row.right) == DeviceMultiply::U8)
    element = IntegerType::get(element.getContext(), 8, IntegerType::Unsigned);
  return device::MatrixType::get(element.getContext(), role == kRightMatrix ? row.depth : row.rows,
                                 role == kLeftMatrix ? row.depth : row.columns, element, role);
}

int64_t pitchOf(const Swizzle &swizzle) { return swizzle.shape[swizzle.fast] + swizzle.padding; }

} // namespace

Fetcher::Fetcher(const Workgroup &group, const ProductPlan &plan, const Side &side)
    : tile(group, side.factor->type, side.swizzle, plan.buffers), group(group), plan(plan),
      side(side), lane(makeLane(group.emitter.program, side.fetched.elements.extent)) {}

SmallVector<Type> Fetcher::getTypes() const {
  Type type = side.factor->type;
  return SmallVector<Type>(side.fetched.countRegisters(),
                           lane ? VectorType::get(kLanes, type) : type);
}

Values Fetcher::fetch(const Point &batch, const Index &origin, const Index &slab) const {
  Emitter &emitter = group.emitter;
  Program &program = emitter.program;
  std::array tilings{Tiling{side.loops}, Tiling{plan.depth}};
  if (Tiling &fastest = tilings[side.fetched.elements.dim]; lane)
    std::tie(fastest.along, fastest.lanes) = std::pair(fastest.loops.back(), kLanes);
  auto pointAt = [&](const Tiling &tiling, const Index &place) {
    return pointsNear(emitter, tiling, program.floorDiv(place, tiling.lanes), lane)[0];
  };
  // The product of these two adds nothing even to a sum of -0.
  const Node *filler = program.zero(side.factor->type);
  if (isa<FloatType>(filler->type) && &side == &plan.columns)
    filler = program.constant(FloatAttr::get(filler->type, -0.0));
  Nodes formulas;
  for (int64_t reg : llvm::seq(side.fetched.countRegisters())) {
    Spot spot = spotOf(group, side.fetched, reg);
    Point depth = pointAt(tilings[1], slab * plan.slab + spot[1]);
    const Node *value =
        instantiate(program, side.factor, batch + pointAt(tilings[0], origin + spot[0]) + depth)[0];
    bool isFilled =
        plan.usesMatrices() && !countPoints(program, plan.depth).isMultipleOf(plan.slab);
    formulas.push_back(isFilled ? program.choose(depth.getGuards(), value, filler) : value);
  }
  return Invocation(emitter).evaluate(lane, formulas);
}

void Fetcher::share(ValueRange &fetched, const Index &copy) const {
  int64_t count = side.fetched.countRegisters();
  Stores stores;
  for (auto [reg, value] :
       llvm::zip(llvm::seq(count), knownNodes(group.emitter.program, fetched, lane)))
    stores.push_back(tile.store(spotOf(group, side.fetched, reg, lane), value,
                                takesPart(group, side.fetched), copy));
  Invocation(group.emitter).store(lane, stores);
  fetched = fetched.drop_front(count);
}

TileSums::TileSums(const Workgroup &group, const ProductPlan &plan, const MergingStage &merging)
    : lane(makeLane(group.emitter.program, kLanes)), hasPieces(takesPart(group, plan.sums)),
      group(group), emitter(group.emitter), program(emitter.program), plan(plan), merging(merging) {
  for (int64_t reg : llvm::seq(plan.sums.countRegisters()))
    pieces.push_back(spotOf(group, plan.sums, reg));
  if (!plan.usesMatrices())
    return;
  drain.emplace(group, merging.getInits()[0]->type, plan.drain);
  SmallVector<Spot> drained = std::exchange(pieces, {});
  IndexDigits digitOf{emitter};
  int64_t height = plan.instruction->rows;
  for (int64_t number : llvm::seq(countMatrices(plan.rows) * countMatrices(plan.columns))) {
    for (const auto &[row, column] : drained) {
      Spot corner = cornerOf(digitOf(row, height, plan.rows.teams * plan.columns.teams), number);
      pieces.push_back({corner[0] + digitOf(row, 1, height), corner[1] + column});
    }
  }
}

int64_t TileSums::countMatrices(const Side &side) const {
  return side.points / (&side == &plan.rows ? plan.instruction->rows : plan.instruction->columns);
}

Spot TileSums::cornerOf(const Index &team, int64_t number) const {
  IndexDigits digitOf{emitter};
  int64_t across = countMatrices(plan.columns);
  return {digitOf(team, plan.columns.teams, plan.rows.teams) * plan.rows.points +
              number / across * plan.instruction->rows,
          digitOf(team, 1, plan.columns.teams) * plan.columns.points +
              number % across * plan.instruction->columns};
}

Point TileSums::pointAt(const Origin &origin, const Spot &piece) const {
  Tiling vectors{plan.columns.loops, plan.columns.loops.back(), kLanes};
  Point point =
      origin.batch +
      pointsNear(emitter, Tiling{plan.rows.loops}, origin.row + piece[0], nullptr)[0] +
      pointsNear(emitter, vectors, program.floorDiv(origin.column + piece[1], kLanes), lane)[0];
  point.wanted.push_back(hasPieces);
  return point;
}

Values TileSums::start(const Origin &origin) const {
  if (plan.usesMatrices()) {
    Value identity = Invocation(emitter).evaluate(nullptr, merging.getInits())[0];
    Type type = matrixOf(*plan.instruction, identity.getType(), kSumMatrix);
    return Values(countMatrices(plan.rows) * countMatrices(plan.columns),
                  device::MatrixSplatOp::create(emitter.builder, type, identity));
  }
  Nodes starts;
  for (const Spot &piece : pieces)
    starts.append(instantiate(program, merging.getInits(), pointAt(origin, piece)));
  return Invocation(emitter).evaluate(lane, starts);
}

Values TileSums::addMatrices(ValueRange state, ArrayRef<SharedTile> lefts, const SharedTile &right,
                             const Index &copy) const {
  const DeviceMultiply &row = *plan.instruction;
  ImplicitLocOpBuilder &b = emitter.builder;
  Index team = program.floorDiv(group.invocation, plan.members);
  int64_t across = countMatrices(plan.columns);
  Values sums(state);
  for (int64_t depth = 0; depth < plan.slab; depth += row.depth) {
    auto load = [&](const SharedTile &tile, MatrixRole role, int64_t number) -> Value {
      Value address = emitter.valueOf(tile.addressOf({cornerOf(team, number)[role], depth}, copy));
      return device::MatrixLoadOp::create(b, matrixOf(row, tile.buffer->element, role),
                                          tile.buffer->memory, address, pitchOf(tile.swizzle),
                                          /*by_columns=*/tile.swizzle.fast == role);
    };
    Values rights = llvm::map_to_vector(
        llvm::seq(across), [&](int64_t column) { return load(right, kRightMatrix, column); });
    for (const SharedTile &tile : lefts) {
      for (int64_t first = 0; first < std::ssize(sums); first += across) {
        Value left = load(tile, kLeftMatrix, first);
        for (auto [sum, other] : llvm::zip(llvm::drop_begin(sums, first), rights))
          sum = device::MatrixMultiplyOp::create(b, sum.getType(), left, other, sum, row.name());
      }
    }
  }
  return sums;
}

Values TileSums::add(ValueRange state, ArrayRef<SharedTile> lefts, const SharedTile &right,
                     const Index &slab, const Index &copy) const {
  if (plan.usesMatrices())
    return addMatrices(state, lefts, right, copy);
  Index whole = countPoints(program, plan.depth);
  Index length =
      whole.isMultipleOf(plan.slab) ? plan.slab : emitter.min(plan.slab, whole - slab * plan.slab);
  return emitter.loop(0, length, 1, state, [&](const Index &depth, ValueRange sums) {
    Nodes next;
    for (auto [piece, sum] : llvm::zip_equal(pieces, knownNodes(program, sums, lane))) {
      Point point;
      point.bind(merging.stage.accumulators, sum);
      point.values[plan.rows.factor] = lefts.front().load({piece[0], depth}, copy);
      point.values[plan.columns.factor] = right.load({piece[1] + lane, depth}, copy);
      next.append(instantiate(program, merging.getUpdates(), point));
    }
    return Invocation(emitter).evaluate(lane, next);
  });
}

Values TileSums::finish(ValueRange state) const {
  if (!drain)
    return state;
  Index team = program.floorDiv(group.invocation, plan.members);
  Value address = emitter.valueOf(drain->addressOf({team * plan.instruction->rows, 0}));
  Nodes loads = llvm::map_to_vector(llvm::seq(plan.sums.countRegisters()), [&](int64_t reg) {
    return drain->load(spotOf(group, plan.sums, reg, lane));
  });
  Values vectors;
  for (Value matrix : state) {
    device::MatrixStoreOp::create(emitter.builder, matrix, drain->buffer->memory, address,
                                  pitchOf(plan.drain));
    group.barrier();
    vectors.append(Invocation(emitter).evaluate(lane, loads));
    group.barrier();
  }
  return vectors;
}

Values TileSums::multiply(const Fetcher &left, const Fetcher &right, const Origin &origin,
                          const Index &begin, const Index &end) const {
  SmallVector<Type> types = left.getTypes();
  types.append(right.getTypes());
  auto fetch = [&](const Index &slab) {
    return emitter.branch(
        emitter.allHold(end - 1 - slab), types,
        [&] {
          Values fetched = left.fetch(origin.batch, origin.row, slab);
          fetched.append(right.fetch(origin.batch, origin.column, slab));
          return fetched;
        },
        [&] {
          return llvm::map_to_vector(types, [&](Type type) {
            return emitter.constant(emitter.builder.getZeroAttr(type));
          });
        });
  };
  Values state = start(origin);
  size_t count = state.size();
  state.append(fetch(begin));
  state = emitter.loop(begin, end, 1, state, [&](const Index &slab, ValueRange now) {
    ValueRange fetched = now.drop_front(count);
    Index copy =
        IndexDigits{emitter}(assumeWithin(emitter, slab, Range::kUnbounded), 1, plan.buffers);
    left.share(fetched, copy);
    right.share(fetched, copy);
    group.barrier();
    Values next = fetch(slab + 1);
    Values sums = add(now.take_front(count), left.tile, right.tile, slab, copy);
    // With a second buffer, the barrier of the next slab does for this one.
    if (plan.buffers == 1)
      group.barrier();
    sums.append(next);
    return sums;
  });
  return finish(ArrayRef(state).take_front(count));
}

TileSums::Origin originOf(const Workgroup &group, const ProductPlan &plan, const Tiling &tiles) {
  Point batch = pointsOf(group.emitter, tiles, group.number, nullptr)[0];
  return {batch, batch.position.at(tiles.loops.end()[-2]) * plan.rows.size(),
          batch.position.at(tiles.loops.back()) * plan.columns.size()};
}

} // namespace pleat::schedule::grid
