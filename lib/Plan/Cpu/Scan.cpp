#include "Plan/Cpu/Scan.h"

#include "Analysis/Reordering.h"
#include "Analysis/Shuffles.h"
#include "Formula/Cost.h"
#include "Support/Sorting.h"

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

/// Those that are made anew at each step.
SmallVector<Index> movingAddresses(Program &program, const Scan &scan) {
  SmallVector<Index> addresses;
  Stage stage = scan.asStage();
  for (const Access &access : accessesOf(stage))
    if (Index address = program.addressOf(access); address.dependsOn(scan.along))
      addresses.push_back(address);
  return addresses;
}

} // namespace

SmallVector<Var> findScanLanes(Program &program, const Scan &scan) {
  SmallVector<Index> addresses = movingAddresses(program, scan);
  SmallVector<Var> loops = llvm::filter_to_vector(scan.rows, [&](Var var) {
    auto isCheap = [&](const Index &address) {
      return address.strideOf(var) == 1 || !address.dependsOn(var) ||
             (program.slope(address, var) &&
              std::abs(address.strideOf(scan.along).value_or(0)) == 1);
    };
    return estimate(scan.along->extent) >= kMinSteps && estimate(var->extent) >= kMinRows &&
           llvm::all_of(addresses, isCheap) && isVectorizable(scan.asStage(), var);
  });
  sortBy(loops, [&](Var var) {
    return std::pair(
        llvm::count_if(addresses, [&](const Index &address) { return address.strideOf(var) == 1; }),
        std::min(estimate(var->extent), kMaxLanes));
  });
  return loops;
}

PlannedScan planScan(const Planning &planning, const Scan &scan, Choices &choices) {
  Program &program = planning.program;
  Stage stage = scan.asStage();
  SmallVector<Var> loops = findScanLanes(program, scan);
  Var lane = loops[choices.pick("lanes", llvm::map_to_vector(loops, [&](Var var) {
                                  return Candidate{var->name, var == loops.back() ? 1 : 1.5};
                                }))];
  int64_t widest = 1;
  for (const Accumulator &accumulator : scan.accumulators)
    widest = std::max(widest, bytesOf(accumulator.self->type));
  int64_t lanes =
      std::min(std::clamp<int64_t>(planning.target().vectorBits / 8 / widest, kMinRows, kMaxLanes),
               static_cast<int64_t>(llvm::bit_floor<uint64_t>(estimate(lane->extent))));
  bool transposes = llvm::any_of(movingAddresses(program, scan), [&](const Index &address) {
    return address.dependsOn(lane) && address.strideOf(lane) != 1;
  });
  bool isCheap = costOf(stage.getRoots()) <= kMaxCheapStepCost;
  int64_t vectors = transposes || !isCheap ? 1 : kColumnVectors, unroll = !transposes ? 1
                                                                          : isCheap
                                                                              ? lanes
                                                                              : kMinTransposedRun;
  // A device's compiler is slow on long code.
  Numbers few{.most = planning.target().device ? vectors : 8},
      steps{.most = planning.target().device ? unroll : kMaxLanes};
  PlannedScan planned{lane, choices.pickNumber("vectors", few, preferring(vectors, {1, 2}, few)),
                      lanes};
  planned.unroll =
      choices.pickNumber("unroll", steps, preferring(unroll, {kMinTransposedRun}, steps));
  planned.cycles = estimateCycles(stage, planning.target()) * (transposes ? 2 : 1);
  Index cycles =
      scaleCycles(program, planned.cycles,
                  llvm::to_vector(llvm::concat<const Var>(stage.parallel, stage.reduction)));
  if (pickFlag(choices, "threads", countPieces(planning, cycles) > 1))
    planned.work = planWorkload(planning, choices, cycles, Range::kUnbounded, 4);
  return planned;
}

} // namespace pleat::schedule
