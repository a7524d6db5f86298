#include "Emit/Gpu/Methods.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Emits the passes of one invocation.
class RowEmitter {
public:
  RowEmitter(const Workgroup &group, const RowPlan &plan, const Part &part)
      : group(group), emitter(group.emitter), program(emitter.program), plan(plan), part(part),
        outside(emitter), rowLane(makeLane(program, plan.rows.lanes)) {
    int64_t sideBySide = group.size / plan.perRow;
    int64_t period = plan.neighboursShareRow ? plan.perRow : sideBySide;
    Index row = program.floorDiv(group.invocation, period);
    member = assumeWithin(emitter, program.mod(group.invocation, period), period - 1);
    if (!plan.neighboursShareRow)
      std::swap(row, member);
    // Invocations with no row repeat the last, as they must reach the barriers.
    rows = pointsNear(emitter, plan.rows, group.number * sideBySide + row, rowLane);
  }

  void emit(const RowPass &pass) {
    const Stage &stage = pass.merging.stage;
    if (!stage.accumulators.empty())
      reduce(pass);
    if (stage.accumulators.empty() && !stage.reduction.empty())
      storeColumns(pass);
    else
      storeRows(stage);
  }

private:
  using Step = function_ref<Values(Invocation &, ArrayRef<Point>, ValueRange)>;

  Values visitColumns(const RowPass &pass, Var lane, Values state, Step step);
  void reduce(const RowPass &pass);
  Values mergeLanes(const MergingStage &merging, ValueRange vectors, int64_t lanes);
  void storeColumns(const RowPass &pass);
  void storeRows(const Stage &stage);

  const Workgroup &group;
  Emitter &emitter;
  Program &program;
  const RowPlan &plan;
  const Part &part;
  /// For the code outside all loops.
  Invocation outside;
  Var rowLane;
  /// Which of its row's invocations this is.
  Index member;
  SmallVector<Point, 1> rows;
};

Values RowEmitter::visitColumns(const RowPass &pass, Var lane, Values state, Step step) {
  const Tiling &columns = pass.columns;
  Index steps = columns.countTiles(program);
  if (pass.isUnrolled) {
    for (int64_t trip : llvm::seq(program.ceilDiv(steps, plan.perRow).getOffset()))
      state = step(outside, pointsNear(emitter, columns, member + trip * plan.perRow, lane), state);
    return state;
  }
  auto [begin, end] = part.boundsAt(emitter, rows.front(), steps);
  return emitter.loop(begin + member, end, plan.perRow, state,
                      [&](const Index &number, ValueRange now) {
                        Invocation inside(emitter);
                        return step(inside, pointsOf(emitter, columns, number, lane), now);
                      });
}

Values RowEmitter::mergeLanes(const MergingStage &merging, ValueRange vectors, int64_t lanes) {
  Nodes totals;
  for (size_t count = merging.merged.size(); !vectors.empty();
       vectors = vectors.drop_front(count)) {
    Nodes total;
    for (int64_t lane : llvm::seq(lanes)) {
      Nodes part = llvm::map_to_vector(vectors.take_front(count), [&](Value vector) {
        return program.known(vector::ExtractOp::create(emitter.builder, vector, lane));
      });
      total = total.empty() ? part : merging.merge(program, total, part);
    }
    totals.append(total);
  }
  return outside.evaluate(nullptr, totals);
}

void RowEmitter::reduce(const RowPass &pass) {
  const MergingStage &merging = pass.merging;
  const Tiling &columns = pass.columns;
  ArrayRef<Accumulator> accumulators = merging.stage.accumulators;
  size_t count = accumulators.size();
  Var lane = rowLane ? rowLane : makeLane(program, columns.lanes);
  auto step = [&](Invocation &invocation, ArrayRef<Point> points, ValueRange state) {
    Nodes next;
    for (auto [number, row] : llvm::enumerate(rows)) {
      Nodes now = knownNodes(program, state.slice(number * count, count), lane);
      for (const Point &column : points) {
        Point point = row + column;
        point.bind(accumulators, now);
        Nodes updates = instantiate(program, merging.getUpdates(), point);
        for (auto [value, update] : llvm::zip_equal(now, updates))
          value = program.choose(column.getGuards(), update, value);
      }
      next.append(now);
    }
    return invocation.evaluate(lane, next);
  };

  Nodes starts;
  for (const Point &row : rows)
    starts.append(instantiate(program, merging.getInits(), row));
  Values state = visitColumns(pass, lane, outside.evaluate(lane, starts), step);
  if (columns.lanes > 1)
    state = mergeLanes(merging, state, columns.lanes);
  Nodes totals = knownNodes(program, mergeAcrossRow(group, pass, state), rowLane);
  for (auto [number, row] : llvm::enumerate(rows))
    row.bind(accumulators, ArrayRef(totals).slice(number * count, count));
}

void RowEmitter::storeColumns(const RowPass &pass) {
  Var lane = rowLane ? rowLane : makeLane(program, pass.columns.lanes);
  visitColumns(pass, lane, {}, [&](Invocation &invocation, ArrayRef<Point> points, ValueRange) {
    Stores stores;
    for (const Point &row : rows)
      for (const Point &column : points)
        stores.append(instantiate(program, pass.merging.stage.stores, row + column));
    invocation.store(lane, stores);
    return Values();
  });
}

void RowEmitter::storeRows(const Stage &stage) {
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

void launchRows(Emitter &emitter, RowPlan plan, const Part &part) {
  if (part.number)
    plan.rows.loops.insert(plan.rows.loops.begin(), part.number);
  Program &program = emitter.program;
  Index workgroups = program.ceilDiv(plan.rows.countTiles(program), plan.workgroup / plan.perRow);
  launch(emitter, workgroups, plan.workgroup, [&](const Workgroup &group) {
    RowEmitter rows(group, plan, part);
    for (const RowPass &pass : plan.passes)
      rows.emit(pass);
  });
}

void launchReduction(Emitter &emitter, const RowPlan &plan, const Cut &cut) {
  launchInParts(emitter, plan.passes.front().merging, cut,
                [&](const MergingStage &merging, const Part &part) {
                  RowPlan own = plan;
                  own.passes.front().merging = merging;
                  launchRows(emitter, own, part);
                });
}

} // namespace pleat::schedule::grid
