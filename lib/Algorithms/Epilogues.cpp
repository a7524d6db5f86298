#include "Algorithms/Epilogues.h"

#include "Analysis/Contraction.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"

namespace pleat::schedule {

void separateCostlyEpilogues(Program &program, const CodegenOptions &options) {
  constexpr int64_t kLeastTaps = 5, kMostTaps = 64, kLeastPoints = 4096;
  for (Stage &stage : std::exchange(program.stages, {})) {
    int64_t taps = estimatePoints(stage.reduction);
    // A product has its strips for this.
    if (stage.accumulators.size() != 1 || taps < kLeastTaps || taps > kMostTaps ||
        stage.parallel.size() < 2 || estimatePoints(stage.parallel) < kLeastPoints ||
        stage.isCodedProduct || findContraction(stage, options) ||
        costOf(llvm::map_to_vector(stage.stores, [](auto &each) { return each.value; })) <
            kMathCost ||
        llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); })) {
      program.stages.push_back(std::move(stage));
      continue;
    }
    const Node *sum = stage.accumulators.front().self;
    Store sums{program.makeBuffer(sum->type, extentsOf(stage.parallel)),
               Indices(stage.parallel.begin(), stage.parallel.end()), sum};
    Stage rest = epilogueOf(program, stage, program.load(sums.buffer, sums.indices));
    stage.stores = {sums};
    program.stages.insert(program.stages.end(), {stage, withOwnLoops(program, rest)});
  }
}

} // namespace pleat::schedule
