#include "Emit/Cpu/Scan.h"

#include "Emit/Cpu/Threads.h"
#include "Emit/Evaluator.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Runs a few rows side by side from start to end.
class RowsEmitter {
public:
  /// `places` fix the row loops, for each vector of `lane`, or for one scalar.
  RowsEmitter(Emitter &emitter, const Scan &scan, Var lane, ArrayRef<Substitution> places)
      : emitter(emitter), program(emitter.program), scan(scan), lane(lane), places(places) {}

  void emit(int64_t unroll) {
    for (const Substitution &place : places)
      for (const Accumulator &accumulator : scan.accumulators)
        state.push_back(program.rewrite(accumulator.init, {place}));
    addStores(scan.before, 0);
    Values values = flush();
    const Index &extent = scan.along->extent;
    Index whole = program.floorDiv(extent, unroll) * unroll;
    setState(advance(whole, extent, 1, advance(0, whole, unroll, values)));
    addStores(scan.after, 0);
    flush();
  }

private:
  Values advance(const Index &begin, const Index &end, int64_t steps, ValueRange values) {
    return emitter.loop(begin, end, steps, values, [&](const Index &origin, ValueRange now) {
      setState(now);
      for (int64_t step : llvm::seq(steps)) {
        addStores(scan.during, origin + step);
        SmallVector<const Node *> next;
        for (size_t copy : llvm::seq(places.size()))
          for (const Accumulator &accumulator : scan.accumulators)
            next.push_back(program.rewrite(accumulator.update, at(copy, origin + step)));
        state = next;
      }
      return flush();
    });
  }

  Rewrite at(size_t copy, const Index &position) const {
    size_t count = scan.accumulators.size();
    Rewrite change = withAccumulators({.accumulators = scan.accumulators},
                                      ArrayRef(state).slice(copy * count, count));
    change.substitution = places[copy];
    change.substitution[scan.along] = position;
    return change;
  }

  void setState(ValueRange values) {
    state = llvm::map_to_vector(values, [&](Value value) { return program.known(value, lane); });
  }

  void addStores(ArrayRef<Store> more, const Index &position) {
    Stage stage{.stores = SmallVector<Store, 1>(more)};
    for (size_t copy : llvm::seq(places.size()))
      llvm::append_range(stores, program.rewrite(stage, at(copy, position)).stores);
  }

  /// Makes the stores, and gives the state. Both are computed before memory changes.
  Values flush() {
    SmallVector<const Node *> roots;
    for (const Store &store : stores)
      roots.push_back(store.value);
    roots.append(state);
    Values values = evaluate(emitter, lane, roots);
    for (auto [store, value] : llvm::zip(stores, values))
      store.value = program.known(value, lane);
    evaluateStores(emitter, lane, std::exchange(stores, {}));
    return Values(ArrayRef(values).take_back(state.size()));
  }

  Emitter &emitter;
  Program &program;
  const Scan &scan;
  Var lane;
  ArrayRef<Substitution> places;
  SmallVector<const Node *> state;
  std::vector<Store> stores;
};

} // namespace

void emitScan(Emitter &emitter, const Scan &scan, const PlannedScan &planned) {
  Program &program = emitter.program;
  Var laneLoop = planned.laneLoop;
  int64_t vectors = planned.vectors, lanes = planned.lanes;
  SmallVector<Axis> axes;
  for (Var var : scan.rows)
    axes.push_back({var->extent, var == laneLoop ? vectors * lanes : 1});
  forEachBlock(emitter, axes, planned.work, [&](ArrayRef<Index> positions, Value) {
    Substitution corner;
    Index size, done;
    for (auto [var, position, axis] : llvm::zip_equal(scan.rows, positions, axes)) {
      Span span = emitter.spanAt(program.multiply(position, axis.step), axis);
      corner[var] = span.origin;
      size = var == laneLoop ? span.size : size;
    }
    // A row cannot be done twice, so the last few take fewer vectors, and then none.
    for (auto [copies, width] : {std::pair(vectors, lanes), {1, lanes}, {1, 1}}) {
      Var lane = width > 1 ? program.makeLoop(width) : nullptr;
      Index end = program.floorDiv(size, copies * width) * (copies * width);
      emitter.loop(done, end, copies * width, {}, [&](const Index &origin, ValueRange) {
        std::vector<Substitution> places(copies, corner);
        for (auto [copy, place] : llvm::enumerate(places))
          place[laneLoop] = place[laneLoop] + origin + copy * width + (lane ? Index(lane) : 0);
        RowsEmitter(emitter, scan, lane, places).emit(lane ? planned.unroll : 1);
        return Values();
      });
      done = end;
    }
  });
}

} // namespace pleat::schedule
