#include "Emit/Gpu/Teams.h"

#include "Emit/Report.h"
#include "Formula/Cost.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// A sweep this short is unrolled, so that the next one finds its loads in registers.
constexpr int64_t kMaxUnrolledTrips = 8, kMaxUnrolledCost = 400;

class Team {
public:
  Team(const Workgroup &group, const TeamPlan &plan, const Stretch &stretch)
      : group(group), emitter(group.emitter), program(emitter.program), plan(plan),
        stretch(stretch), outside(emitter), rowLane(makeLane(program, plan.rows.lanes)) {
    int64_t teams = group.size / plan.members;
    int64_t period = plan.membersAreNeighbours ? plan.members : teams;
    Index team = program.floorDiv(group.invocation, period);
    member = assumeWithin(emitter, program.mod(group.invocation, period), period - 1);
    if (!plan.membersAreNeighbours)
      std::swap(team, member);
    // A team with no row repeats the last, as it must reach the barriers.
    rows = plan.rows.pointsNear(emitter, group.number * teams + team, rowLane);
  }

  void emit(const Fold &fold, const Tiling &columns) {
    const Stage &stage = fold.stage;
    if (!stage.accumulators.empty())
      reduce(fold, columns);
    if (stage.accumulators.empty() && !stage.reduction.empty())
      storeColumns(stage, columns);
    else
      storeRows(stage);
  }

private:
  using Step = function_ref<Values(Invocation &, ArrayRef<Point>, ValueRange)>;

  Values sweep(const Stage &stage, const Tiling &columns, Var lane, Values state, Step step);
  void reduce(const Fold &fold, const Tiling &columns);
  Values mergeLanes(const Fold &fold, ValueRange vectors, int64_t lanes);
  void storeColumns(const Stage &stage, const Tiling &columns);
  void storeRows(const Stage &stage);

  const Workgroup &group;
  Emitter &emitter;
  Program &program;
  const TeamPlan &plan;
  const Stretch &stretch;
  /// For the code outside all loops.
  Invocation outside;
  Var rowLane;
  Index member;
  SmallVector<Point, 1> rows;
};

Values Team::sweep(const Stage &stage, const Tiling &columns, Var lane, Values state, Step step) {
  Index steps = columns.countTiles(program);
  std::optional<int64_t> trips = program.ceilDiv(steps, plan.members).getConstant();
  int64_t cost = costOf(stage.getRoots()) * columns.countCopies() * std::ssize(rows);
  if (trips && !stretch.length && *trips <= kMaxUnrolledTrips &&
      *trips * cost <= kMaxUnrolledCost) {
    for (int64_t trip : llvm::seq(*trips))
      state = step(outside, columns.pointsNear(emitter, member + trip * plan.members, lane), state);
    return state;
  }
  auto [begin, end] = stretch.boundsAt(emitter, rows.front(), steps);
  return emitter.loop(begin + member, end, plan.members, state,
                      [&](const Index &number, ValueRange now) {
                        Invocation inside(emitter);
                        return step(inside, columns.pointsOf(emitter, number, lane), now);
                      });
}

Values Team::mergeLanes(const Fold &fold, ValueRange vectors, int64_t lanes) {
  Nodes totals;
  for (size_t count = fold.merged.size(); !vectors.empty(); vectors = vectors.drop_front(count)) {
    Nodes total;
    for (int64_t lane : llvm::seq(lanes)) {
      Nodes part = llvm::map_to_vector(vectors.take_front(count), [&](Value vector) {
        return program.known(vector::ExtractOp::create(emitter.builder, vector, lane));
      });
      total = total.empty() ? part : fold.merge(program, total, part);
    }
    totals.append(total);
  }
  return outside.evaluate(nullptr, totals);
}

void Team::reduce(const Fold &fold, const Tiling &columns) {
  ArrayRef<Accumulator> accumulators = fold.stage.accumulators;
  size_t count = accumulators.size();
  Var lane = rowLane ? rowLane : makeLane(program, columns.lanes);
  auto step = [&](Invocation &invocation, ArrayRef<Point> points, ValueRange state) {
    Nodes next;
    for (auto [number, row] : llvm::enumerate(rows)) {
      Nodes now = knownNodes(program, state.slice(number * count, count), lane);
      for (const Point &column : points) {
        Point point = row + column;
        point.bind(accumulators, now);
        Nodes updates = instantiate(program, fold.getUpdates(), point);
        for (auto [value, update] : llvm::zip_equal(now, updates))
          value = program.choose(column.getGuards(), update, value);
      }
      next.append(now);
    }
    return invocation.evaluate(lane, next);
  };

  Nodes starts;
  for (const Point &row : rows)
    starts.append(instantiate(program, fold.getInits(), row));
  Values state = sweep(fold.stage, columns, lane, outside.evaluate(lane, starts), step);
  if (columns.lanes > 1)
    state = mergeLanes(fold, state, columns.lanes);
  Nodes totals = knownNodes(program, mergeAcrossTeam(group, plan, fold, state), rowLane);
  for (auto [number, row] : llvm::enumerate(rows))
    row.bind(accumulators, ArrayRef(totals).slice(number * count, count));
}

void Team::storeColumns(const Stage &stage, const Tiling &columns) {
  Var lane = rowLane ? rowLane : makeLane(program, columns.lanes);
  sweep(stage, columns, lane, {}, [&](Invocation &invocation, ArrayRef<Point> points, ValueRange) {
    Stores stores;
    for (const Point &row : rows)
      for (const Point &column : points)
        stores.append(instantiate(program, stage.stores, row + column));
    invocation.store(lane, stores);
    return Values();
  });
}

void Team::storeRows(const Stage &stage) {
  Stores stores;
  for (const Point &row : rows)
    stores.append(instantiate(program, stage.stores, row));
  Values values = outside.evaluate(
      rowLane, llvm::map_to_vector(stores, [](const Store &each) { return each.value; }));
  for (auto [number, store, value] :
       llvm::enumerate(stores, knownNodes(program, values, rowLane))) {
    const Store &source = stage.stores[number % stage.stores.size()];
    rows[number / stage.stores.size()].values[program.load(source.buffer, source.indices)] = value;
    store.value = value;
    store.guards.push_back(member * -1);
  }
  llvm::erase_if(stores, [](const Store &store) { return !store.buffer->memory; });
  outside.store(rowLane, stores);
}

} // namespace

void launchTeams(Emitter &emitter, ArrayRef<Fold> sweeps, TeamPlan plan, const Stretch &stretch) {
  if (stretch.part)
    plan.rows.loops.insert(plan.rows.loops.begin(), stretch.part);
  reportDecision(emitter, "a team of " + Twine(plan.members) + " takes " + plan.rows.describe() +
                              " of the parallel loops, and each of its invocations " +
                              plan.columns.back().describe() + " of the others at a time");
  Program &program = emitter.program;
  Index workgroups =
      program.ceilDiv(plan.rows.countTiles(program), plan.invocations / plan.members);
  launch(emitter, workgroups, plan.invocations, [&](const Workgroup &group) {
    Team team(group, plan, stretch);
    for (auto [fold, columns] : llvm::zip_equal(sweeps, plan.columns))
      team.emit(fold, columns);
  });
}

} // namespace pleat::schedule::grid
