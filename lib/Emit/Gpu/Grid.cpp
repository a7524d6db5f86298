#include "Emit/Gpu/Grid.h"

#include "Algorithms/Widening.h"
#include "Emit/Evaluator.h"
#include "Emit/Gpu/Maps.h"
#include "Emit/Gpu/Products.h"
#include "Emit/Gpu/Rows.h"
#include "Emit/Gpu/Teams.h"
#include "Emit/Report.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// With too few rows to fill the device, longer sweeps than this are better spread over it.
constexpr int64_t kMaxIdleTrips = 64;

using Visit = function_ref<Values(const Point &, ValueRange)>;

Values visitInOrder(Emitter &emitter, ArrayRef<Var> loops, Point point, ValueRange state,
                    Visit visit) {
  if (loops.empty())
    return visit(point, state);
  return emitter.loop(0, loops.front()->extent, 1, state, [&](const Index &index, ValueRange now) {
    point.position[loops.front()] = index;
    return visitInOrder(emitter, loops.drop_front(), point, now, visit);
  });
}

/// For the inside of one invocation.
void emitLoops(Emitter &emitter, const Stage &stage) {
  Program &program = emitter.program;
  Fold fold{stage};
  visitInOrder(emitter, stage.parallel, Point(), ValueRange(), [&](Point row, ValueRange) {
    auto step = [&](Point point, ValueRange state) {
      point.bind(stage.accumulators, knownNodes(program, state, nullptr));
      return evaluate(emitter, nullptr, instantiate(program, fold.getUpdates(), point));
    };
    Values starts = evaluate(emitter, nullptr, instantiate(program, fold.getInits(), row));
    Values finals = visitInOrder(emitter, stage.reduction, row, starts, step);
    row.bind(stage.accumulators, knownNodes(program, finals, nullptr));
    evaluateStores(emitter, nullptr, instantiate(program, stage.stores, row));
    return Values();
  });
}

class Launcher {
public:
  explicit Launcher(Emitter &emitter) : emitter(emitter), program(emitter.program) {
    for (const Stage &stage : program.stages)
      for (const Access &access : accessesOf(stage))
        if (!access.buffer->memory)
          lifetimes.try_emplace(access.buffer, &stage, &stage).first->second.second = &stage;
    Operation *parent = emitter.builder.getInsertionBlock()->getParentOp();
    for (; parent && !isInInvocation; parent = parent->getParentOp())
      isInInvocation = isa<scf::ParallelOp, linalg::LinalgOp>(parent);
  }

  void emit() {
    for (ArrayRef<Stage> rest = program.stages; !rest.empty();) {
      size_t count = tryBand(rest);
      if (count == 0)
        withTemporaries(rest.take_front(++count), false, [&] { emitStage(rest.front()); });
      rest = rest.drop_front(count);
    }
  }

private:
  /// Allocates the temporaries that `stages` are the first to use, and frees those that they are
  /// the last to. With `isBand`, one that no other stage uses gets no memory.
  void withTemporaries(ArrayRef<Stage> stages, bool isBand, function_ref<void()> body) {
    SmallVector<Buffer *> ending;
    for (auto [buffer, life] : lifetimes) {
      bool starts = life.first >= stages.begin() && life.first < stages.end();
      bool ends = life.second >= stages.begin() && life.second < stages.end();
      if (starts && !(ends && isBand))
        emitter.allocate(*buffer);
      if (ends && buffer->memory)
        ending.push_back(buffer);
    }
    body();
    for (Buffer *buffer : ending)
      emitter.release(*buffer);
  }

  void emitStage(const Stage &source);
  size_t tryBand(ArrayRef<Stage> stages);

  Emitter &emitter;
  Program &program;
  llvm::MapVector<Buffer *, std::pair<const Stage *, const Stage *>> lifetimes;
  bool isInInvocation = false;
};

void Launcher::emitStage(const Stage &source) {
  if (source.isEmpty() || source.stores.empty())
    return;
  reportKernel(emitter, {}, 0);
  reportStage(emitter, source);
  Stage stage = mergeContiguousLoops(program, source);
  if (isInInvocation)
    emitLoops(emitter, stage);
  else if (stage.accumulators.empty())
    launchMap(emitter, stage);
  else if (isProduct(stage))
    launchProduct(emitter, stage);
  else
    launchReduction(emitter, foldOf(program, stage, emitter.options));
}

/// Gives the number of stages that it has emitted.
size_t Launcher::tryBand(ArrayRef<Stage> stages) {
  stages = stages.take_until([](const Stage &stage) { return isProduct(stage); });
  RowBand band = isInInvocation || stages.empty() ? RowBand() : findRowBand(emitter, stages);
  if (band.stages == 0)
    return 0;
  stages = stages.take_front(band.stages);
  SmallVector<Buffer *> locals;
  for (auto [buffer, life] : lifetimes)
    if (life.first >= stages.begin() && life.second < stages.end())
      locals.push_back(buffer);
  for (Fold &sweep : band.sweeps) {
    // Only the columns are merged: the rows are shared with the other sweeps.
    SmallVector<Var> rows = std::exchange(sweep.stage.parallel, {});
    sweep.stage = mergeContiguousLoops(program, sweep.stage);
    sweep.stage.parallel = rows;
    if (sweep.stage.accumulators.empty() && !sweep.stage.reduction.empty())
      llvm::erase_if(sweep.stage.stores,
                     [&](const Store &store) { return llvm::is_contained(locals, store.buffer); });
  }
  llvm::erase_if(band.sweeps, [](const Fold &sweep) { return sweep.stage.stores.empty(); });

  TeamPlan plan = planTeams(emitter, band.sweeps);
  Index trips;
  for (const Tiling &columns : plan.columns)
    trips = trips + program.ceilDiv(columns.countTiles(program), plan.members);
  Index isBusy = plan.rows.countTiles(program) * plan.members - Limits(emitter).busyComputing / 4;
  Index fits = emitter.select(isBusy, kMaxIterations, kMaxIdleTrips * band.sweeps.size()) - trips;
  if (fits.getRange().high < 0)
    return 0;
  reportKernel(emitter, {}, 0);
  reportDecision(emitter, "the stages share their rows, and temporaries that need no memory: " +
                              Twine(locals.size()));
  for (const Stage &stage : stages)
    reportStage(emitter, stage);
  withTemporaries(stages, true, [&] {
    choose(
        emitter, fits, [&] { launchTeams(emitter, band.sweeps, plan); },
        [&] {
          for (Buffer *buffer : locals)
            emitter.allocate(*buffer);
          for (const Stage &stage : stages)
            emitStage(stage);
          for (Buffer *buffer : locals)
            emitter.release(*buffer);
        });
  });
  return band.stages;
}

} // namespace

void emitProgram(Emitter &emitter) {
  Program &program = emitter.program;
  emitter.leaveLoopsToLLVM = true;
  for (Stage &stage : program.stages) {
    // A reduction that no store needs has left only its loops.
    if (stage.accumulators.empty())
      stage.reduction.clear();
    stage = widenHalfSums(program, stage, emitter.options);
    if (!isProduct(stage))
      stage = unrollSmallReduction(program, stage);
  }
  separateSearches(program, emitter.options);
  for (Stage &stage : program.stages)
    stage = splitDividedLoops(program, stage);
  Launcher(emitter).emit();
}

} // namespace pleat::schedule::grid
