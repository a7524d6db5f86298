#include "Plan/Gpu/Planner.h"

#include "Support/Elements.h"
#include "Target/Device.h"

#include <cmath>

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

/// Larger workgroups leave a compute unit too few to switch between at a barrier.
constexpr int64_t kMaxWorkgroup = 256;
constexpr int64_t kUsualSubgroup = 32;
/// Vulkan does not tell the number of compute units. These suit a GPU of middling size.
constexpr int64_t kComputingSubgroups = 512, kLoadingSubgroups = 2048;
/// A small launch is spread over this many workgroups before they grow.
constexpr int64_t kFewWorkgroups = 64;

/// Keeps the host's arithmetic on bytes small.
constexpr int64_t kMaxPartialBytes = 1 << 30;
constexpr int64_t kMaxDynamicParts = 1024;

/// Whether the partial results are sure to find bindings. Buffers of one type can share one, and a
/// kernel may need two more, for its status and its scalars.
bool canBindParts(const Stage &stage, const Device &device) {
  DenseSet<Type> types;
  for (const Access &access : accessesOf(stage))
    types.insert(access.buffer->element);
  for (const Accumulator &accumulator : stage.accumulators)
    types.insert(accumulator.self->type);
  return std::ssize(types) + 2 <= device.maxBindings;
}

} // namespace

int64_t roundUpToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(llvm::bit_ceil<uint64_t>(count));
}

Limits::Limits(const Target &target) {
  const Device &device = *target.device;
  mostInvocations = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::min(device.maxInvocations, device.maxWorkgroupSize[0])));
  workgroup = std::min(kMaxWorkgroup, mostInvocations);
  sharedBytes = device.sharedMemoryBytes;
  bufferBytes = std::min(device.maxBufferBytes, kMaxPartialBytes);
  subgroup =
      std::min<int64_t>(device.subgroupSize ? device.subgroupSize : kUsualSubgroup, workgroup);
  reducesSubgroups =
      device.hasSubgroupArithmetic && subgroup == device.subgroupSize && subgroup > 1;
  shufflesSubgroups = device.hasSubgroupShuffles && subgroup == device.subgroupSize;
  busyComputing = subgroup * kComputingSubgroups;
  busyLoading = subgroup * kLoadingSubgroups;
}

int64_t Limits::workgroupFor(const Index &count) const {
  int64_t most = count.getRange().high, size = workgroup;
  while (size > 1 && (size / 2 >= most || (size > 2 * subgroup && most < size * kFewWorkgroups)))
    size /= 2;
  return size;
}

Conversion Limits::planConversion(Place<> shape, const ThreadLayout &from, const ThreadLayout &to,
                                  int64_t size, ArrayRef<Type> elements,
                                  int64_t mostElements) const {
  bool mayShuffle =
      shufflesSubgroups && size % subgroup == 0 &&
      llvm::all_of(elements, [](Type each) { return each.isF32() || each.isInteger(32); });
  int64_t bytes = 1;
  for (Type element : elements)
    bytes = std::max(bytes, bytesOf(element));
  return Conversion::plan(shape, from, to, mayShuffle ? subgroup : 0, {bytes, mostElements});
}

SmallVector<Candidate> candidatesNear(int64_t suggested, Numbers legal) {
  suggested = std::clamp(suggested, legal.least, legal.most);
  SmallVector<Candidate> candidates{{suggested, 1}};
  for (int64_t each = roundUpToPowerOfTwo(legal.least); each <= legal.most; each *= 2) {
    double distance = std::log2(static_cast<double>(each) / static_cast<double>(suggested));
    if (each != suggested)
      candidates.push_back({each, std::pow(kNextBest, std::abs(distance))});
  }
  return candidates;
}

int64_t Planner::pickPowerOfTwo(StringRef name, int64_t least, int64_t most,
                                int64_t suggested) const {
  SmallVector<Candidate> candidates = candidatesNear(suggested, {least, most});
  llvm::sort(candidates, [](auto &left, auto &right) {
    return left.value.getAsInteger() < right.value.getAsInteger();
  });
  return *candidates[choices.pick(name, candidates)].value.getAsInteger();
}

bool Planner::pickFlag(StringRef name, bool suggested) const {
  return choices.pick(name, {{suggested, 1}, {!suggested, kNextBest}}) == 0 ? suggested
                                                                            : !suggested;
}

Cut Planner::pickCut(const MergingStage &merging, const Uncut &launch) const {
  Cut cut{.steps = launch.steps, .mostSteps = launch.mostSteps, .unit = launch.unit};
  if (!canBindParts(merging.stage, *options.target.device))
    return cut;
  Range steps = launch.steps.getRange();
  int64_t most =
      std::clamp<int64_t>(llvm::divideCeilSigned(steps.high, launch.unit), 1, kMaxIterations);
  // The second launch costs about as much as a few parts.
  int64_t fewestSteps = 4 * launch.worthSteps;
  int64_t wanted =
      merging.canMerge() && steps.high >= fewestSteps
          ? std::max<int64_t>(launch.busy / std::max<int64_t>(launch.invocations.getRange().low, 1),
                              1)
          : 1;
  if (merging.canMerge()) {
    int64_t widest = 1;
    for (const Accumulator &accumulator : merging.stage.accumulators)
      widest = std::max(widest, bytesOf(accumulator.self->type));
    cut.supply = limits.bufferBytes;
    cut.demand = widest;
    for (Var var : merging.stage.parallel)
      cut.demand = program.multiply(cut.demand, var->extent);
    most =
        std::clamp<int64_t>(cut.supply / std::max<int64_t>(cut.demand.getRange().low, 1), 1, most);
  }

  if (launch.steps.getConstant() && launch.invocations.getConstant()) {
    int64_t least = std::max<int64_t>(llvm::divideCeilSigned(steps.high, launch.mostSteps), 1);
    int64_t units = std::max<int64_t>(llvm::divideCeilSigned(steps.high, launch.worthSteps), 1);
    Numbers legal{least, std::max(least, most)};
    cut.parts = choices.pickNumber(
        "cut", legal,
        candidatesNear(llvm::divideCeilSigned(units, llvm::divideCeilSigned(units, wanted)),
                       legal));
    return cut;
  }
  SmallVector<Candidate> candidates;
  if (wanted > 1)
    candidates.push_back({"auto", 1});
  candidates.append(candidatesNear(1, {.most = std::min(most, kMaxDynamicParts)}));
  if (auto parts = candidates[choices.pick("cut", candidates)].value.getAsInteger()) {
    cut.parts = *parts;
    return cut;
  }
  return {launch.steps, launch.mostSteps,  wanted,     launch.invocations,
          launch.busy,  launch.worthSteps, fewestSteps};
}

} // namespace pleat::schedule::grid
