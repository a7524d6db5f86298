#include "Emit/Gpu/Stretches.h"

#include "Emit/Gpu/Launch.h"
#include "Emit/Gpu/Maps.h"
#include "Emit/Gpu/Teams.h"
#include "Emit/Report.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Memory for the accumulators, with an element for each point of the stage's parallel loops.
class Partials {
public:
  Partials(Emitter &emitter, const Stage &stage) : emitter(emitter) {
    Indices place(stage.parallel.begin(), stage.parallel.end());
    for (const Accumulator &accumulator : stage.accumulators) {
      Buffer *buffer =
          emitter.program.makeBuffer(accumulator.self->type, extentsOf(stage.parallel));
      emitter.allocate(*buffer);
      stores.push_back({buffer, place, accumulator.self});
      loads.push_back(emitter.program.load(buffer, place));
    }
  }
  Partials(const Partials &) = delete;
  Partials &operator=(const Partials &) = delete;
  ~Partials() {
    for (const Store &store : stores)
      emitter.release(*store.buffer);
  }

  Stores stores;
  Nodes loads;

private:
  Emitter &emitter;
};

/// One launch makes all the parts, and a second merges them.
void launchSideBySide(Emitter &emitter, const Fold &fold, const Reducer &reducer,
                      const Index &length) {
  Program &program = emitter.program;
  Var part = program.makeLoop(divide(emitter, reducer.steps + length - 1, length));
  Fold parts = fold, total = fold;
  parts.stage.parallel.insert(parts.stage.parallel.begin(), part);
  Partials partials(emitter, parts.stage);
  parts.stage.stores = partials.stores;
  reducer.launch(parts, {length, 0, part});

  Nodes selves = llvm::map_to_vector(partials.stores, [](const Store &each) { return each.value; });
  Nodes updates = fold.merge(program, selves, partials.loads);
  for (auto [accumulator, update] : llvm::zip_equal(total.stage.accumulators, updates))
    accumulator.update = update;
  total.stage.reduction = {part};
  launchTeams(emitter, total, planTeams(emitter, total));
}

/// Each launch goes on from the accumulators that the one before has left.
void launchInTurn(Emitter &emitter, const Fold &fold, const Reducer &reducer, int64_t length) {
  Program &program = emitter.program;
  Partials partials(emitter, fold.stage);
  Fold turn = fold;
  turn.stage.stores = partials.stores;
  launchMap(emitter, epilogueOf(program, turn.stage, fold.getInits()));
  for (auto [accumulator, load] : llvm::zip_equal(turn.stage.accumulators, partials.loads))
    accumulator.init = load;
  emitter.loop(0, reducer.steps, length, {}, [&](const Index &begin, ValueRange) {
    reducer.launch(turn, {length, begin});
    return Values();
  });
  launchMap(emitter, epilogueOf(program, fold.stage, partials.loads));
}

} // namespace

std::pair<Index, Index> Stretch::boundsAt(Emitter &emitter, const Point &point,
                                          const Index &steps) const {
  if (!length)
    return {0, steps};
  Index first = part ? emitter.program.multiply(point.position.at(part), *length) : begin;
  return {first, emitter.min(first + *length, steps)};
}

void launchInStretches(Emitter &emitter, const Fold &fold, const Reducer &reducer) {
  Index length = reducer.mostSteps;
  // The second launch costs about as much as a few stretches.
  Index isLong = reducer.steps - 4 * reducer.fewestSteps;
  if (fold.canMerge() && isLong.getRange().high >= 0) {
    Index parts =
        emitter.max(divide(emitter, reducer.busy, emitter.max(reducer.invocations, 1)), 1);
    Index share = divide(emitter, reducer.steps + parts - 1, parts);
    share = emitter.program.ceilDiv(share, reducer.fewestSteps) * reducer.fewestSteps;
    if (parts != 1)
      length = emitter.select(isLong, emitter.min(share, length), length);
  }
  choose(
      emitter, length - reducer.steps, [&] { reducer.launch(fold, {}); },
      [&] {
        reportDecision(emitter,
                       fold.canMerge()
                           ? "a long reduction is cut into parts, which a second launch merges"
                           : "a long reduction keeps its order through several launches");
        if (fold.canMerge())
          launchSideBySide(emitter, fold, reducer, length);
        else
          launchInTurn(emitter, fold, reducer, reducer.mostSteps);
      });
}

} // namespace pleat::schedule::grid
