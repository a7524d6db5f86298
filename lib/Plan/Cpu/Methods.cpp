#include "Plan/Cpu/Methods.h"

#include "Analysis/Reordering.h"
#include "Analysis/Search.h"
#include "Formula/Cost.h"
#include "Formula/Print.h"

#include "llvm/Support/FormatVariadic.h"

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

PlannedStage chooseMethod(const Planning &planning, const Stage &stage, Choices &choices) {
  bool isPlain =
      llvm::all_of(stage.stores, [](const Store &store) { return store.guards.empty(); }) &&
      !stage.reduction.empty() && estimatePoints(stage.reduction) > 0;
  auto priceNest = [&] {
    Choices cheapest;
    return choices.isRecalled() ? 1 : planNest(planning, stage, cheapest).cycles;
  };
  if (std::optional<CodedForm> coded =
          stage.isCodedProduct ? findCodedForm(planning.program, stage, planning.options)
                               : std::nullopt) {
    if (choices.pick("method", {{"coded", 1}, {"nest", kNever}}) == 0)
      return planCodedProduct(planning, *coded, choices);
  } else if (std::optional<Contraction> contraction = findContraction(stage, planning.options);
             isPlain && contraction && contraction->isSumOfProducts) {
    double cycles = choices.isRecalled() ? 1 : sketchProduct(planning, stage, *contraction).first;
    if (choices.pick("method", {{"product", cycles},
                                {"nest", isNearPeak(planning, stage, cycles) ? 2 * cycles
                                                                             : priceNest()}}) == 0)
      return planProduct(planning, stage, *contraction, choices);
  } else if (const Node *test = isPlain && !hasCombiners(stage, planning.options) &&
                                        isVectorizable(stage, stage.reduction.back())
                                    ? findSearchTest(planning.program, stage)
                                    : nullptr) {
    Choices cheapest;
    if (choices.pick("method", {{"search", planSearch(planning, stage, test, cheapest).cycles},
                                {"nest", priceNest()}}) == 0)
      return planSearch(planning, stage, test, choices);
  } else {
    choices.pick("method", {{"nest", 1}});
  }
  return planNest(planning, stage, choices);
}

} // namespace

PlannedStage planStage(const Planning &planning, const Stage &stage, Choices &choices) {
  PlannedStage planned;
  std::string key = llvm::formatv(
      "{0}{1} {2} {3} {4} {5} {6} {7}", printFormula(planning.program, stage, planning.options),
      stage.condition.isRare, stage.isCodedProduct, planning.hasFarConstants, planning.mayThread,
      planning.positions.size(), planning.fastest != nullptr, planning.bytesInUse);
  choices.recall(planning.memory, key,
                 [&](Choices &own) { planned = chooseMethod(planning, stage, own); });
  return planned;
}

} // namespace pleat::schedule
