#include "Plan/Cpu/Planning.h"

#include "Support/Elements.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A cache starts to miss at this share of its size, and has stopped hitting so much later.
constexpr double kFirstMisses = 0.4, kMissingSpan = 1.2;

} // namespace

Index scaleCycles(Program &program, double cycles, ArrayRef<Var> loops) {
  constexpr double kMostCycles = 1e15;
  constexpr int64_t kUnit = 64;
  auto dynamic = llvm::filter_to_vector(loops, [](Var var) { return !var->extent.getConstant(); });
  Index scaled =
      std::llround(std::clamp(cycles * kUnit / real(estimatePoints(dynamic)), 1.0, kMostCycles));
  for (Var var : dynamic)
    scaled = program.multiply(scaled, var->extent);
  return program.floorDiv(scaled, kUnit);
}

int64_t countPieces(const Planning &planning, const Index &cycles) {
  return planning.mayThread
             ? std::max<int64_t>(cycles.getRange().high / planning.core().pieceCycles, 1)
             : 1;
}

Workload planWorkload(const Planning &planning, Choices &choices, const Index &cycles,
                      const Index &blocks, int64_t bestPieces) {
  Numbers legal{.most = 64};
  Workload work{cycles, choices.pickNumber("pieces", legal, preferring(bestPieces, {1, 4}, legal))};
  // A plan may ask for threads where the cost model would not.
  if (int64_t least = 2 * planning.core().pieceCycles; cycles.getRange().high < least)
    work.cycles = least;
  work.mostThreads =
      std::clamp<int64_t>(blocks.getRange().high, 1, countPieces(planning, work.cycles));
  return work;
}

double shareCycles(const Planning &planning, double cycles, const Workload &work) {
  auto with = [&](int64_t cores) {
    int64_t threads = std::min(cores, work.mostThreads);
    return cycles / real(threads) + (threads > 1 ? real(planning.core().pieceCycles) : 0);
  };
  return 0.4 * cycles + 0.3 * with(2) + 0.3 * with(16);
}

bool isNearPeak(const Planning &planning, const Stage &stage, double cycles) {
  constexpr double kNear = 1.6;
  double bits = 8 * real(estimatePoints(stage.parallel)) * real(estimatePoints(stage.reduction)) *
                real(bytesOf(stage.accumulators.front().self->type));
  return cycles <= kNear * bits / planning.target().vectorBits / planning.core().multipliers;
}

bool pickFlag(Choices &choices, StringRef name, bool best) {
  return choices.pick(name, {{best, 1}, {!best, 1}}) == 0 ? best : !best;
}

bool pickPrefetch(Choices &choices, bool isPossible, bool best) {
  choices.ignore("prefetch");
  return isPossible && pickFlag(choices, "prefetch", best);
}

SmallVector<Candidate> preferring(int64_t best, ArrayRef<int64_t> others, Numbers legal) {
  SmallVector<Candidate> candidates{{best, 1}};
  for (int64_t other : others)
    if (other >= legal.least && other <= legal.most && other % legal.unit == 0)
      candidates.push_back({other, 1});
  return candidates;
}

double cyclesPerByte(const Target &target, double bytesInUse) {
  const Core &core = *target.core;
  auto missing = [&](int64_t capacity) {
    return std::clamp((bytesInUse / real(capacity) - kFirstMisses) / kMissingSpan, 0.0, 1.0);
  };
  return missing(target.l1Bytes) / core.l2Rate +
         missing(target.l2Bytes) * (1 / core.l3Rate - 1 / core.l2Rate) +
         missing(core.l3Bytes) * (1 / core.memoryRate - 1 / core.l3Rate);
}

double inRunsOf(const Target &target, double cyclesPerByte, double run, double runUp) {
  return cyclesPerByte + std::max(cyclesPerByte - 1 / target.core->l2Rate, 0.0) * runUp / run;
}

double roomOfRun(const Target &target, double run, int64_t pitch) {
  // Runs that lie a large power of two apart all want the same few sets.
  constexpr int64_t kPageBytes = 4096;
  return std::max({run, real(target.cacheLineBytes), real(std::min(pitch & -pitch, kPageBytes))});
}

double countConstantBytes(ArrayRef<Stage> stages) {
  DenseSet<Buffer *> seen;
  double bytes = 0;
  for (const Stage &stage : stages)
    for (const Accumulator &sum : stage.accumulators)
      for (const Access &load : loadsUnder(sum.update))
        if (load.load->operands.empty() && seen.insert(load.buffer).second)
          bytes += real(std::ssize(load.buffer->bytes));
  return bytes;
}

int64_t estimateStride(const Index &stride) {
  constexpr int64_t kLongest = int64_t(1) << 30;
  int64_t total = std::clamp(stride.getOffset(), -kLongest, kLongest);
  for (auto [atom, factor] : stride.getTerms()) {
    int64_t size = atom->kind == Atom::Product
                       ? estimateStride(atom->left) * estimateStride(atom->right)
                       : estimate(atom);
    total = std::clamp(total + std::clamp(size, -kLongest, kLongest) *
                                   std::clamp(factor, -kLongest, kLongest),
                       -kLongest, kLongest);
  }
  return total;
}

int64_t countVectors(const Target &target, bool isScalable) {
  return isScalable ? target.vectorRegisters * target.scalableBits / target.vectorBits
                    : target.vectorRegisters;
}

bool hasMasks(const Target &target, Type element) {
  return target.maskedElementBits && 8 * bytesOf(element) >= target.maskedElementBits;
}

} // namespace pleat::schedule
