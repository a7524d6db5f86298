#include "Plan/Cpu/Groups.h"

#include "Algorithms/Algorithms.h"
#include "Algorithms/Epilogues.h"
#include "Algorithms/Exponents.h"
#include "Algorithms/IntegerProducts.h"
#include "Algorithms/Invariants.h"
#include "Algorithms/Padding.h"
#include "Algorithms/Widening.h"
#include "Formula/Loops.h"
#include "Formula/Print.h"
#include "Plan/Cpu/Layouts.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// An algorithm must promise this much to be taken.
constexpr double kAlgorithmDoubt = 1.1;

std::vector<StageFacts> analyse(ArrayRef<Stage> stages, const CodegenOptions &options) {
  std::vector<StageFacts> facts;
  facts.reserve(stages.size());
  for (const Stage &stage : stages)
    facts.emplace_back(stage, options);
  return facts;
}

/// One way to compute a group.
struct Way {
  std::vector<Kernel> kernels;
  /// The temporaries that pass between its kernels.
  SmallVector<Buffer *> between;
  double cycles = 0, threadedCycles = 0;

  void add(const Planning &planning, Kernel kernel) {
    // No prefetch hides more time than the arithmetic takes.
    double bytes = 0;
    for (const PlannedStage &planned : kernel.stages)
      bytes += planning.hasFarConstants ? countConstantBytes(stageOf(planned)) : 0;
    double delay = std::max(
        bytes * kStreamingWait / planning.core().memoryRate / std::max(kernel.cycles, 1.0), 1.0);
    if (!kernel.condition.isRare) {
      cycles += delay * kernel.cycles;
      threadedCycles += delay * kernel.threadedCycles;
    }
    kernels.push_back(std::move(kernel));
  }
};

/// The group's stages, with `algorithm` applied wherever it can be. None if that is nowhere.
std::vector<Stage> applyAlgorithm(const Planning &planning, const Algorithm &algorithm,
                                  ArrayRef<Stage> stages) {
  std::vector<Stage> all;
  bool applies = false;
  for (const Stage &stage : stages) {
    std::vector<Stage> some = stage.isEmpty() || stage.isCodedProduct
                                  ? std::vector<Stage>()
                                  : algorithm.rewrite(planning.program, stage, planning.options);
    applies |= !some.empty();
    for (const Stage &each : some)
      nameLoops(planning.program, each);
    llvm::append_range(all, some.empty() ? ArrayRef(stage) : ArrayRef(some));
  }
  return applies ? all : std::vector<Stage>();
}

/// `foreign` are the buffers that other groups use too.
Way planRewritten(const Planning &planning, ArrayRef<Stage> stages, ArrayRef<Buffer *> foreign,
                  Choices &choices) {
  Lifetimes lifetimes(stages, foreign);
  std::vector<StageFacts> facts = analyse(stages, planning.options);
  Way way;
  for (const Band &band : findBands(planning, facts, lifetimes)) {
    Temporaries temporaries = lifetimes.usedBy(stagesOf(band.stages));
    way.between.append(temporaries.starting);
    choices.inPart([&](Choices &own) {
      way.add(planning, planKernel(planning, band, temporaries.local, own));
    });
  }
  return way;
}

/// `unmerged` are the band's stages with the loops that they first had, which show their windows.
Way chooseAlgorithm(const Planning &planning, const Band &band, ArrayRef<Stage> unmerged,
                    ArrayRef<Buffer *> locals, Choices &choices) {
  ArrayRef<Stage> stages = stagesOf(band.stages);
  SmallVector<Buffer *> foreign;
  bool isUnbounded = false;
  for (const StageFacts &facts : band.stages) {
    for (const Access &access : facts.accesses)
      if (!llvm::is_contained(locals, access.buffer))
        foreign.push_back(access.buffer);
    for (Var var : facts.stage.reduction)
      isUnbounded |= var->extent.getRange().high == Range::kUnbounded;
  }
  SmallVector<Candidate> candidates{{"direct", 1}};
  std::vector<std::vector<Stage>> rewritten(1);
  std::optional<Way> direct;
  // An algorithm of several passes would need all of an image that the band pads a tile at a time.
  std::optional<Stage> absorbed;
  if (unmerged.size() == 2 && llvm::is_contained(locals, unmerged[0].stores.front().buffer) &&
      (absorbed = absorbPadding(planning.program, unmerged[0], unmerged[1])))
    unmerged = *absorbed;
  for (const Algorithm &algorithm : kAlgorithms) {
    std::vector<Stage> others =
        applyAlgorithm(planning, algorithm, algorithm.needsWindows ? unmerged : stages);
    if (others.empty())
      continue;
    rewritten.push_back(others);
    Candidate &candidate = candidates.emplace_back(Candidate{algorithm.name, 2});
    Choices cheapest;
    if (choices.isRecalled())
      continue;
    if (!direct)
      direct.emplace().add(planning, planKernel(planning, band, locals, cheapest));
    Way way = planRewritten(planning, others, foreign, cheapest);
    // Parts of a length that nobody knows seem more than the whole, as each count is a guess.
    double cycles =
        way.threadedCycles * (isUnbounded ? std::min(direct->cycles / way.cycles, 1.0) : 1);
    candidate.cost = kAlgorithmDoubt * cycles / std::max(direct->threadedCycles, 1.0);
  }
  if (size_t chosen = choices.pick("algorithm", candidates))
    return planRewritten(planning, rewritten[chosen], foreign, choices);
  Way way;
  way.add(planning, planKernel(planning, band, locals, choices));
  return way;
}

LogicalResult planGroup(const Planning &planning, const Band &band, ArrayRef<Buffer *> locals,
                        Group &group) {
  const CodegenOptions &options = planning.options;
  ArrayRef<Stage> stages = stagesOf(band.stages);
  for (const Stage &stage : stages)
    nameLoops(planning.program, stage);
  GroupReport &report = group.report;
  report.formula = printFormula(planning.program, stages, options, locals) +
                   (planning.mayThread ? "" : "inside a parallel loop\n");
  report.key = keyOfFormula(report.formula);
  Way way;
  Location place =
      stages.back().ops.empty() ? planning.program.location : stages.back().ops.front();
  FailureOr<Plan> plan = choosePlan(options, report.key, place, [&](Choices &choices) {
    choices.recall(planning.memory, report.key, [&](Choices &own) {
      way = chooseAlgorithm(planning, band, group.stages, locals, own);
    });
  });
  if (failed(plan))
    return failure();
  report.plan = std::move(*plan);
  report.cycles = way.cycles;
  for (const Kernel &kernel : way.kernels) {
    way.between.append(kernel.whole);
    for (const PlannedStage &planned : kernel.stages)
      if (options.onGroup)
        report.stages.push_back(describe(planning, planned));
  }
  group.starting.append(way.between);
  group.ending.append(way.between);
  group.kernels = std::move(way.kernels);
  return success();
}

} // namespace

FailureOr<std::vector<Group>> planGroups(Planning planning) {
  Program &program = planning.program;
  const CodegenOptions &options = planning.options;
  // A reduction that no store needs has left only its loops.
  for (Stage &stage : program.stages)
    if (stage.accumulators.empty())
      stage.reduction.clear();
  fuseSmallReductions(program);
  capExponents(program, options);
  for (Stage &stage : program.stages) {
    stage = widenHalfSums(program, stage, options);
    std::optional<CodedForm> coded = findCodedForm(program, stage, options);
    stage = coded ? coded->stage : splitDividedLoops(program, stage);
  }
  splitLikeReaders(program);
  narrowIntegerProducts(program, options);
  tabulateInvariants(program, options);
  planning.hasFarConstants = countConstantBytes(program.stages) > real(planning.core().l3Bytes) / 2;
  chooseLayouts(planning, analyse(program.stages, options));
  padInPlace(program);
  layOutConstants(program, options);
  separateCostlyEpilogues(program, options);
  std::vector<StageFacts> facts = analyse(program.stages, options);

  Lifetimes lifetimes(program.stages);
  std::vector<Group> groups;
  for (Band &band : findBands(planning, facts, lifetimes)) {
    Temporaries temporaries = lifetimes.usedBy(stagesOf(band.stages));
    Group &group = groups.emplace_back(
        Group{stagesOf(band.stages), {}, temporaries.starting, temporaries.ending});
    // Every spelling of a lone stage gets the same formula.
    Stage merged =
        band.stages.size() == 1 ? mergeContiguousLoops(program, group.stages.front()) : Stage();
    StageFacts mergedFacts(merged, options);
    if (band.stages.size() == 1)
      band.stages = mergedFacts;
    if (failed(planGroup(planning, band, temporaries.local, group)))
      return failure();
  }
  return groups;
}

} // namespace pleat::schedule
