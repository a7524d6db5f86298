// Launches a reduction in the parts that its `Cut` gives.

#include "Emit/Gpu/Methods.h"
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
void launchSideBySide(const Planner &helpers, Emitter &emitter, const MergingStage &merging,
                      const Cut &cut, const Index &length, PartLauncher launchPart) {
  Program &program = emitter.program;
  Var part = program.makeLoop(divide(emitter, cut.steps + length - 1, length), "part");
  MergingStage parts = merging, total = merging;
  parts.stage.parallel.insert(parts.stage.parallel.begin(), part);
  Partials partials(emitter, parts.stage);
  parts.stage.stores = partials.stores;
  launchPart(parts, {length, 0, part});

  total.setTerms(program, partials.loads);
  total.stage.reduction = {part};
  launchRows(emitter, planRows(helpers, total));
}

/// Each launch goes on from the accumulators that the one before has left.
void launchInTurn(const Planner &helpers, Emitter &emitter, const MergingStage &merging,
                  const Cut &cut, const Index &length, PartLauncher launchPart) {
  Program &program = emitter.program;
  Partials partials(emitter, merging.stage);
  MergingStage turn = merging;
  turn.stage.stores = partials.stores;
  launchMap(emitter, planMap(helpers, epilogueOf(program, turn.stage, merging.getInits())));
  for (auto [accumulator, load] : llvm::zip_equal(turn.stage.accumulators, partials.loads))
    accumulator.init = load;
  emitter.loop(0, cut.steps, length, {}, [&](const Index &begin, ValueRange) {
    launchPart(turn, {length, begin});
    return Values();
  });
  launchMap(emitter, planMap(helpers, epilogueOf(program, merging.stage, partials.loads)));
}

} // namespace

std::pair<Index, Index> Part::boundsAt(Emitter &emitter, const Point &point,
                                       const Index &steps) const {
  if (!length)
    return {0, steps};
  Index first = number ? emitter.program.multiply(point.position.at(number), *length) : begin;
  return {first, emitter.min(first + *length, steps)};
}

void launchInParts(Emitter &emitter, const MergingStage &merging, const Cut &cut,
                   PartLauncher launchPart) {
  Index length = cut.mostSteps;
  if (cut.parts > 1) {
    Index room = divide(emitter, cut.supply, emitter.max(cut.demand, 1));
    Index parts = emitter.max(emitter.min(room, cut.parts), 1);
    Index share =
        emitter.program.ceilDiv(divide(emitter, cut.steps + parts - 1, parts), cut.unit) * cut.unit;
    length = emitter.select(cut.steps - cut.fewestSteps, emitter.min(share, length), length);
  }
  // The small stages around the parts take their cheapest plans.
  Choices free;
  Planner helpers{emitter.program, emitter.options, free};
  auto launchAll = merging.canMerge() ? launchSideBySide : launchInTurn;
  choose(
      emitter, length - cut.steps, [&] { launchPart(merging, {}); },
      [&] { launchAll(helpers, emitter, merging, cut, length, launchPart); });
}

} // namespace pleat::schedule::grid
