#include "Emit/Cpu/Scans.h"

#include "Emit/Evaluator.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/TilePlan.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kMinRows = 4;
constexpr int64_t kMinSteps = 4;
constexpr int64_t kMaxLanes = 16;
/// Vectors that walk down their columns side by side, and so use whole cache lines.
constexpr int64_t kColumnVectors = 4;
/// A costlier step is unrolled no further than a transposition needs.
constexpr int kMaxCheapStepCost = 16;

/// The loops and formulas of `scan`, for the analyses that take a stage.
Stage asStage(const Scan &scan) {
  Stage stage{scan.rows, {scan.along}, scan.accumulators, scan.during};
  stage.stores.append(scan.before);
  stage.stores.append(scan.after);
  return stage;
}

/// Those that are made anew at each step.
SmallVector<Index> movingAddresses(Program &program, const Scan &scan) {
  SmallVector<Index> addresses;
  Stage stage = asStage(scan);
  for (const Access &access : accessesOf(stage))
    if (Index address = program.addressOf(access); address.dependsOn(scan.along))
      addresses.push_back(address);
  return addresses;
}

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

Var chooseScanLanes(Program &program, const Scan &scan) {
  SmallVector<Index> addresses = movingAddresses(program, scan);
  Var best = nullptr;
  int64_t most = 0;
  for (Var var : scan.rows) {
    auto isWhole = [&](const Index &address) { return address.strideOf(var) == 1; };
    auto isCheap = [&](const Index &address) {
      return isWhole(address) || !address.dependsOn(var) ||
             (program.slope(address, var) &&
              std::abs(address.strideOf(scan.along).value_or(0)) == 1);
    };
    int64_t score =
        llvm::count_if(addresses, isWhole) * kMaxLanes + std::min(estimate(var->extent), kMaxLanes);
    if (score >= most && estimate(var->extent) >= kMinRows && llvm::all_of(addresses, isCheap) &&
        isVectorizable(asStage(scan), var))
      std::tie(best, most) = std::pair(var, score);
  }
  return estimate(scan.along->extent) >= kMinSteps ? best : nullptr;
}

void emitScan(Emitter &emitter, const Scan &scan, Var laneLoop) {
  Program &program = emitter.program;
  const Target &target = emitter.options.target;
  Stage stage = asStage(scan);
  int64_t widest = 1;
  for (const Accumulator &accumulator : scan.accumulators)
    widest = std::max(widest, bytesOf(accumulator.self->type));
  int64_t lanes = std::clamp<int64_t>(target.vectorBits / 8 / widest, kMinRows, kMaxLanes);
  lanes = std::min<int64_t>(lanes, llvm::bit_floor<uint64_t>(estimate(laneLoop->extent)));
  bool transposes = llvm::any_of(movingAddresses(program, scan), [&](const Index &address) {
    return address.dependsOn(laneLoop) && address.strideOf(laneLoop) != 1;
  });
  bool isCheap = costOf(stage.getRoots()) <= kMaxCheapStepCost;
  int64_t unroll = !transposes ? 1 : isCheap ? lanes : kMinTransposedRun;
  int64_t vectors = transposes || !isCheap ? 1 : kColumnVectors;

  SmallVector<Axis> axes;
  for (Var var : scan.rows)
    axes.push_back({var->extent, var == laneLoop ? vectors * lanes : 1});
  Index cycles = cyclesAtRunTime(program, stage, target) * (transposes ? 4 : 2);
  emitter.forEachBlock(axes, {cycles}, [&](ArrayRef<Span> spans) {
    Substitution corner;
    Index size, done;
    for (auto [var, span] : llvm::zip_equal(scan.rows, spans)) {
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
        RowsEmitter(emitter, scan, lane, places).emit(lane ? unroll : 1);
        return Values();
      });
      done = end;
    }
  });
}

} // namespace pleat::schedule
