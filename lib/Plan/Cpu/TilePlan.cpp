#include "Plan/Cpu/TilePlan.h"

#include "Formula/Cost.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <set>

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kMaxTransposedSide = 16;
/// Enough independent chains to hide the latency of floating-point addition.
constexpr int64_t kWantedAccumulators = 8;
/// Unrolling stops when the body costs this much; past it, only compile time grows.
constexpr int64_t kUnrolledCost = 32;
constexpr double kHorizontalReductionCost = 10;

class Planner {
public:
  Planner(Program &program, const Stage &stage, const CodegenOptions &options)
      : program(program), stage(stage), options(options) {
    for (const Accumulator &accumulator : stage.accumulators)
      updates.push_back(accumulator.update);
    for (const Store &store : stage.stores)
      results.push_back(store.value);
    for (const Accumulator &accumulator : stage.accumulators)
      results.push_back(accumulator.init);
    outerAccesses = loadsUnder(results);
    for (const Store &store : stage.stores)
      outerAccesses.push_back({store.buffer, store.indices, nullptr});
    innerAccesses = updates.empty() ? outerAccesses : loadsUnder(updates);
  }

  TilePlan plan();

private:
  bool reducesAlong(Var var) const { return llvm::is_contained(stage.reduction, var); }
  int64_t innerCost() const { return std::max(costOf(updates.empty() ? results : updates), 1); }
  int64_t extentOf(Var var) const {
    return var->extent.ratioTo(program.vscale).value_or(estimate(var->extent));
  }
  int64_t lanesFor(Var var, bool isScalable) const;
  int64_t registersPerValue(const TilePlan &plan) const;
  bool mayUnroll(Var var, const TilePlan &plan) const;
  double accessCost(const Access &access, TilePlan &plan);
  double cost(TilePlan &plan);
  Var findFieldLoop(const TilePlan &plan) const;
  Var findSharingLoop(const TilePlan &plan, int64_t copies);
  int64_t fitCopies(Var var, int64_t width, int64_t limit) const;
  void unroll(TilePlan &plan);

  Program &program;
  const Stage &stage;
  const CodegenOptions &options;
  SmallVector<const Node *> updates, results;
  /// Those of the innermost body, and those made once for each stored element.
  SmallVector<Access> innerAccesses, outerAccesses;
};

int64_t widestBytes(const Stage &stage, Var var) {
  int64_t widest = 1;
  for (const Node *node : reachableFrom(stage.getRoots()))
    if (node->dependsOn(var) && !node->type.isIndex())
      widest = std::max(widest, bytesOf(node->type));
  for (const Store &store : stage.stores)
    widest = std::max(widest, bytesOf(store.buffer->element));
  return widest;
}

/// Fills a register with the narrowest element in memory, unless the widest then takes too many.
int64_t Planner::lanesFor(Var var, bool isScalable) const {
  int64_t widest = widestBytes(stage, var), narrowest = widest;
  for (const Access &access : innerAccesses)
    if (program.addressOf(access).dependsOn(var))
      narrowest = std::min(narrowest, bytesOf(access.buffer->element));
  int64_t bytes = std::max(narrowest, widest / (updates.empty() ? 4 : 2));
  auto lanes = static_cast<uint64_t>(options.target.vectorBits / 8 / bytes);
  auto extent = static_cast<uint64_t>(extentOf(var));
  if (isScalable)
    return std::clamp<int64_t>(static_cast<int64_t>(llvm::bit_ceil(extent)),
                               options.target.vectorBits / 8 / widest, static_cast<int64_t>(lanes));
  bool canMask =
      options.target.maskedElementBits && options.target.maskedElementBits <= 8 * narrowest;
  return static_cast<int64_t>(
      std::min(lanes, canMask ? llvm::bit_ceil(extent) : llvm::bit_floor(extent)));
}

int64_t Planner::registersPerValue(const TilePlan &plan) const {
  return llvm::divideCeilSigned(plan.lanes * widestBytes(stage, plan.lane) * 8,
                                options.target.vectorBits);
}

/// Unrolling any reduction loop but the innermost changes the order of its points.
bool Planner::mayUnroll(Var var, const TilePlan &plan) const {
  return !reducesAlong(var) || reducesAlong(plan.lane) || var == stage.reduction.back();
}

/// The cost of one register's worth of `access`. May choose the plan's `across`.
double Planner::accessCost(const Access &access, TilePlan &plan) {
  auto oneByOne =
      1.5 * static_cast<double>(plan.lanes) / static_cast<double>(registersPerValue(plan));
  Index address = program.addressOf(access);
  std::optional<Index> slope = program.slope(address, plan.lane);
  // Each index of a gather has to leave its vector first.
  if (!slope || (access.load && llvm::any_of(access.load->operands, [&](const Node *operand) {
                   return operand->dependsOn(plan.lane);
                 })))
    return 3 * oneByOne;
  if (*slope == 0 || *slope == 1)
    return *slope == 0 ? 0.5 : 1;
  if (*slope == -1)
    return plan.isScalable() ? oneByOne : 2;

  int64_t stride = slope->getConstant().value_or(0);
  bool isNear = stride > 1 && stride <= (plan.isScalable() ? kMaxFields : kMaxShuffledStride);
  if (plan.isScalable() && !isNear)
    return oneByOne;
  for (Var var : llvm::concat<const Var>(stage.parallel, stage.reduction)) {
    if (address.strideOf(var) != 1 || (plan.across && plan.across != var) || !mayUnroll(var, plan))
      continue;
    if (isNear ? var->extent == stride : estimate(var->extent) >= kMinTransposedRun) {
      plan.across = var;
      // Where all else is equal, transposing loads beats transposing stores.
      return (isNear && stride < kMinTransposedRun ? 2 : 4) + (access.load ? 0 : 0.5);
    }
  }
  return isNear && access.load ? static_cast<double>(2 * stride - 1) : oneByOne;
}

/// The cycles for one stored element.
double Planner::cost(TilePlan &plan) {
  auto sum = [&](ArrayRef<Access> accesses, ArrayRef<const Node *> roots, bool isVector) {
    double total = costOf(roots);
    for (const Access &access : accesses)
      total += isVector ? accessCost(access, plan) : 1;
    if (!isVector)
      return total;
    int64_t extent = extentOf(plan.lane);
    int64_t vectors = llvm::divideCeilSigned(extent, plan.lanes) * registersPerValue(plan);
    return total * static_cast<double>(vectors) / static_cast<double>(extent);
  };
  double total = 0;
  if (!updates.empty())
    total += sum(innerAccesses, updates, plan.lane) *
             static_cast<double>(estimatePoints(stage.reduction));
  if (reducesAlong(plan.lane))
    total += kHorizontalReductionCost;
  return total + sum(outerAccesses, results, plan.lane && !reducesAlong(plan.lane));
}

Var Planner::findFieldLoop(const TilePlan &plan) const {
  Var last = stage.reduction.back();
  bool sharesLoad = llvm::any_of(innerAccesses, [&](const Access &access) {
    return access.load->dependsOn(plan.lane) && !access.load->dependsOn(last);
  });
  return sharesLoad && last->extent.getConstant() && estimate(last->extent) <= kMaxShuffledStride
             ? last
             : nullptr;
}

/// The parallel loop whose neighbouring points share the most loads, if they share enough.
Var Planner::findSharingLoop(const TilePlan &plan, int64_t copies) {
  auto loads = llvm::filter_to_vector(innerAccesses, [&](const Access &access) {
    return access.load && (!updates.empty() || access.load->dependsOn(plan.lane));
  });
  Var best = nullptr;
  size_t fewest = loads.size() * copies * 2 / 3;
  for (Var var : stage.parallel) {
    if (var == plan.lane || plan.copiesOf(var) > 1 || loads.size() < 2)
      continue;
    std::set<std::pair<Buffer *, Index>> distinct;
    for (const Access &load : loads)
      for (int64_t copy = 0; copy < copies; ++copy)
        distinct.emplace(load.buffer,
                         program.substitute(program.addressOf(load), {{var, Index(var) + copy}}));
    if (distinct.size() <= fewest) {
      fewest = distinct.size();
      best = var;
    }
  }
  return best;
}

/// The most copies, up to `limit`, that leave little of a constant extent to be done twice.
int64_t Planner::fitCopies(Var var, int64_t width, int64_t limit) const {
  int64_t extent = extentOf(var);
  for (int64_t copies = limit; copies > 1; --copies) {
    int64_t size = copies * width;
    auto covered = static_cast<int64_t>(llvm::alignTo(extent, size));
    if (size <= extent &&
        (covered - static_cast<int64_t>(llvm::alignTo(extent, width))) * 12 <= extent)
      return copies;
  }
  return 1;
}

void Planner::unroll(TilePlan &plan) {
  int64_t copies = 1;
  auto setCopies = [&](Var var, int64_t count) {
    plan.unroll[var] = count;
    copies *= count;
  };
  if (plan.across) {
    int64_t extent = estimate(plan.across->extent);
    bool isWhole = plan.across->extent.getConstant() && extent <= kMaxShuffledStride;
    if (!isWhole || extent == kMaxShuffledStride)
      plan.lanes = std::min(plan.lanes, kMaxTransposedSide);
    int64_t side = innerCost() > kUnrolledCost / 2 ? kMinTransposedRun
                                                   : std::max(plan.lanes, kMinTransposedRun);
    // What a short reduction left over would be gathered one column at a time.
    isWhole |= reducesAlong(plan.across) && plan.across->extent.getConstant() && extent < 2 * side;
    setCopies(plan.across,
              isWhole ? extent : std::min<int64_t>(side, llvm::bit_floor<uint64_t>(extent)));
  }

  // A tiny loop over the fields of one load, such as the halves of a byte, loads it once.
  if (Var var = copies == 1 && reducesAlong(plan.lane) ? findFieldLoop(plan) : nullptr)
    setCopies(var, var->extent.getOffset());

  int64_t registers = registersPerValue(plan);
  if (updates.empty()) {
    constexpr int64_t kCopies = 4;
    if (Var var = copies == 1 && innerCost() <= 2 * kUnrolledCost ? findSharingLoop(plan, kCopies)
                                                                  : nullptr)
      if (innerAccesses.size() > kMaxShuffledStride)
        setCopies(var, fitCopies(var, 1, kCopies));
    int64_t limit = std::min(kCopies / registers, kUnrolledCost / innerCost()) / copies;
    setCopies(plan.lane, fitCopies(plan.lane, plan.lanes, limit));
    return;
  }

  auto budget =
      std::min<int64_t>({countVectors(options.target, plan.isScalable()) / 2 / registers /
                             static_cast<int64_t>(updates.size()),
                         2 * kWantedAccumulators, 3 * kUnrolledCost / innerCost() / copies});
  copies = 1;
  if (Var var = findSharingLoop(plan, 4))
    setCopies(var, fitCopies(var, 1, std::min<int64_t>(4, budget)));
  int64_t limit =
      std::min(budget / copies, reducesAlong(plan.lane) ? 4 / registers : kWantedAccumulators);
  if (reducesAlong(plan.lane) && copies > 1)
    limit = std::min<int64_t>(limit, 2);
  setCopies(plan.lane, fitCopies(plan.lane, plan.lanes, plan.across ? 1 : limit));
}

bool isTransposed(const TilePlan &plan) {
  return plan.across && estimate(plan.across->extent) > kMaxFields;
}

TilePlan Planner::plan() {
  SmallVector<Var> candidates = stage.parallel;
  if (hasCombiners(stage, options))
    candidates.append(stage.reduction);

  TilePlan best;
  double lowest = cost(best);
  for (Var var : candidates) {
    if (!isVectorizable(stage, var))
      continue;
    for (const Index &scale : std::set<Index>{1, program.vscale}) {
      TilePlan candidate{.lane = var, .lanes = lanesFor(var, scale != 1), .scale = scale};
      if (candidate.lanes < 2 || extentOf(var) < 2)
        continue;
      // Only a transposition, which scalable vectors must gather, is worth a fixed length.
      double cycles = cost(candidate);
      if (cycles <= lowest && (scale == program.vscale || isTransposed(candidate))) {
        lowest = cycles;
        best = candidate;
      }
    }
  }
  if (best.lane)
    unroll(best);
  return best;
}

} // namespace

int64_t countVectors(const Target &target, bool isScalable) {
  return isScalable ? target.vectorRegisters * target.scalableBits / target.vectorBits
                    : target.vectorRegisters;
}

TilePlan planTile(Program &program, const Stage &stage, const CodegenOptions &options) {
  return Planner(program, stage, options).plan();
}

} // namespace pleat::schedule
