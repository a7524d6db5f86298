// Cuts a long reduction with few results into parts that threads can share, and combines them in
// order.

#include "Algorithms/Algorithms.h"

#include "Analysis/Reordering.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Target/Core.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The partial results must stay in cache.
constexpr int64_t kMostResults = 1024, kMostParts = 64;
/// Parts of a single loop are multiples of this where they can be, and so have no vectors left
/// over.
constexpr int64_t kPartUnit = 64;

/// It follows from the sizes alone, so that results do not depend on the threads.
int64_t choosePartLength(const Stage &stage, const Target &target) {
  const Index &extent = stage.reduction.front()->extent;
  double worthy = estimateCycles(stage, target) / static_cast<double>(target.core->pieceCycles);
  int64_t length = std::llround(static_cast<double>(estimate(extent)) / std::max(worthy, 1e-3));
  // A power of two tends to divide the extent, and to share out evenly.
  if (extent.getRange().high != Range::kUnbounded)
    length = estimate(extent) / static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(
                                    std::clamp<double>(worthy, 2, kMostParts))));
  if (stage.reduction.size() == 1 && length > kPartUnit)
    length -= length % kPartUnit;
  return std::max<int64_t>(length, 2);
}

} // namespace

std::vector<Stage> splitReduction(Program &program, const Stage &stage,
                                  const CodegenOptions &options) {
  if (stage.reduction.empty() || estimate(stage.reduction.front()->extent) < 4 ||
      estimatePoints(stage.parallel) > kMostResults || !hasCombiners(stage, options) ||
      llvm::any_of(stage.parallel, [](Var var) { return !var->extent.getConstant(); }) ||
      llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); }))
    return {};
  Var whole = stage.reduction.front();
  int64_t length = choosePartLength(stage, options.target);
  Index count = program.floorDiv(whole->extent, length), rest = program.mod(whole->extent, length);
  Var part = program.makeLoop(count), any = program.makeLoop(count + (rest != 0));

  auto placeAt = [&](const Index &number) {
    Indices place(stage.parallel.begin(), stage.parallel.end());
    place.insert(place.begin(), number);
    return place;
  };
  Indices shape = extentsOf(stage.parallel);
  shape.insert(shape.begin(), any->extent);
  Stage partial = stage, total = stage;
  partial.stores.clear();
  total.reduction = {any};
  for (auto [own, all] : llvm::zip_equal(partial.accumulators, total.accumulators)) {
    Combiner combiner = *matchCombiner(stage, own, options);
    Buffer *buffer = program.makeBuffer(own.self->type, shape);
    own = {own.self, program.constant(combiner.identity), combine(program, own, combiner.term)};
    partial.stores.push_back({buffer, placeAt(part), own.self});
    all.update = combine(program, all, program.load(buffer, placeAt(any)));
  }

  Var within = whole;
  std::vector<Stage> stages{program.confine(partial, within, Index(part) * length, length)};
  stages.front().parallel.insert(stages.front().parallel.begin(), part);
  if (rest != 0) {
    Var left = program.makeLoop(program.max(program.min(rest, length), 0));
    stages.push_back(program.replaceVar(program.replaceVar(partial, part, count), whole,
                                        count * length + left, left));
  }
  stages.push_back(total);
  for (Stage &each : stages)
    each = withOwnLoops(program, each);
  return stages;
}

} // namespace pleat::schedule
