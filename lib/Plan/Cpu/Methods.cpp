#include "Plan/Cpu/Methods.h"

#include "Analysis/Reordering.h"
#include "Analysis/Search.h"
#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

Search planSearch(const Planning &planning, const Stage &stage, const Node *test,
                  Choices &choices) {
  constexpr double kWrongBranchCycles = 20;
  const Core &core = planning.core();
  int64_t narrowest = sizeof(int64_t);
  for (const Access &load : loadsUnder(test))
    narrowest = std::min(narrowest, bytesOf(load.buffer->element));
  Search search{stage, test, 1, planning.target().vectorBits / 8 / std::max<int64_t>(narrowest, 2)};
  double visit = std::max(costOf(stage.getRoots()) / core.multipliers, core.latency);
  auto cycles = [&](int64_t vectors) {
    int64_t size = vectors * search.lanes, extent = estimate(stage.reduction.back()->extent);
    double points = real(estimatePoints(stage.reduction)), blocks = points / real(size);
    // Among random values, block number n has a new best with a chance of one in n.
    double visited = std::min(std::log(blocks + 1) + 1, blocks);
    return real(estimatePoints(stage.parallel)) *
           (blocks * (real(vectors) * costOf(test) / core.multipliers + 3) +
            visited * (real(size) * visit + kWrongBranchCycles) +
            points / real(extent) * real(extent % size) * visit);
  };
  search.vectors =
      choices.pickNumber("vectors", {.most = 16}, {{2, cycles(2)}, {4, cycles(4)}, {8, cycles(8)}});
  search.cycles = cycles(search.vectors);
  if (!planning.positions.empty() || stage.parallel.empty())
    return search;
  Program &program = planning.program;
  Index work =
            scaleCycles(program, search.cycles,
                        llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction))),
        blocks = 1;
  for (Var var : stage.parallel)
    blocks = program.multiply(blocks, var->extent);
  if (pickFlag(choices, "threads", countPieces(planning, work) > 1))
    search.work = planWorkload(planning, choices, work, blocks, 4);
  return search;
}

} // namespace

PlannedStage planStage(const Planning &planning, const Stage &stage,
                       const std::optional<Contraction> &contraction, Choices &choices) {
  bool isPlain =
      llvm::all_of(stage.stores, [](const Store &store) { return store.guards.empty(); }) &&
      !stage.reduction.empty() && estimatePoints(stage.reduction) > 0;
  bool isProduct = isPlain && contraction && contraction->isSumOfProducts;
  const Node *test = isPlain && !hasCombiners(stage, planning.options) &&
                             isVectorizable(stage, stage.reduction.back())
                         ? findSearchTest(planning.program, stage)
                         : nullptr;
  if (!isProduct && !test) {
    choices.pick("method", {{"nest", 1}});
    return planNest(planning, stage, choices);
  }
  Choices cheapest;
  Candidate nest{"nest", planNest(planning, stage, cheapest).cycles};
  if (isProduct &&
      choices.pick("method",
                   {{"product", sketchProduct(planning, stage, *contraction).first}, nest}) == 0)
    return planProduct(planning, stage, *contraction, choices);
  if (test &&
      choices.pick("method",
                   {{"search", planSearch(planning, stage, test, cheapest).cycles}, nest}) == 0)
    return planSearch(planning, stage, test, choices);
  return planNest(planning, stage, choices);
}

} // namespace pleat::schedule
