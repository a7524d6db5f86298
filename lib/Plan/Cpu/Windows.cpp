#include "Emit/Cpu/Bands.h"
#include "Formula/Cost.h"
#include "Plan/Cpu/ContractionPlan.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A tile has at least this many times the points that it shares with the next.
constexpr int64_t kPointsPerOverlap = 4;
/// Along memory, a shorter tile is mostly edges.
constexpr int64_t kMinContiguousPoints = 512;

/// Widens the slice of `load`'s buffer to what it reads while `var` covers `reach`.
bool addReader(Level &level, const Access &load, Var var, Reach reach) {
  const Index *index =
      llvm::find_if(load.indices, [&](const Index &i) { return i.dependsOn(var); });
  if (index == load.indices.end())
    return false;
  auto dim = static_cast<unsigned>(index - load.indices.begin());
  int64_t stride = index->strideOf(var).value_or(0);
  Range rest = (*index - Index(var) * stride).getRange();
  if (stride <= 0 || rest.low == -Range::kUnbounded || rest.high == Range::kUnbounded ||
      llvm::is_contained(load.load->dims, dim))
    return false;
  Reach read{stride * reach.scale,
             {stride * reach.around.low + rest.low, stride * reach.around.high + rest.high}};
  Slice &slice = level.slices.try_emplace(load.buffer, Slice{dim, read}).first->second;
  slice.reach.around = {std::min(slice.reach.around.low, read.around.low),
                        std::max(slice.reach.around.high, read.around.high)};
  return slice.dim == dim && slice.reach.scale == read.scale;
}

/// Follows `last`, a loop of the last stage, back through the stages that feed it.
std::optional<Level> traceBack(ArrayRef<Stage> stages, Var last) {
  DenseSet<Buffer *> made;
  for (const Stage &stage : stages.drop_back())
    made.insert(stage.stores.front().buffer);
  Level level;
  for (const Stage &stage : llvm::reverse(stages)) {
    Var var = last;
    Reach reach;
    if (&stage != &stages.back()) {
      const Store &store = stage.stores.front();
      // Once made, a buffer must not be written again or read by an earlier stage.
      if (!level.slices.contains(store.buffer) || !made.erase(store.buffer))
        return std::nullopt;
      const Slice &slice = level.slices[store.buffer];
      const Var *own = llvm::find_if(
          stage.parallel, [&](Var each) { return Index(each) == store.indices[slice.dim]; });
      if (own == stage.parallel.end())
        return std::nullopt;
      var = *own;
      reach = slice.reach;
    }
    level.vars.insert(level.vars.begin(), var);
    level.reaches.insert(level.reaches.begin(), reach);
    for (const Access &load : loadsUnder(stage.getRoots()))
      if (made.contains(load.buffer) && !addReader(level, load, var, reach))
        return std::nullopt;
  }
  return level;
}

/// The bytes of the temporaries when each level covers its step.
int64_t windowBytes(const Levels &levels, ArrayRef<Stage> stages) {
  int64_t total = 0;
  for (const Stage &stage : stages.drop_back()) {
    Buffer *buffer = stage.stores.front().buffer;
    auto shape = llvm::map_to_vector(buffer->shape, estimate);
    for (const Level &level : levels) {
      Slice slice = level.slices.lookup(buffer);
      shape[slice.dim] = slice.reach.sizeOf(level.step);
    }
    auto bytes = static_cast<uint64_t>(bytesOf(buffer->element));
    for (int64_t size : shape)
      bytes = std::min(llvm::SaturatingMultiply<uint64_t>(bytes, size), uint64_t(1) << 48);
    total += static_cast<int64_t>(bytes);
  }
  return total;
}

bool slicesAgain(const Levels &levels, const Level &level) {
  return llvm::any_of(levels, [&](const Level &outer) {
    return llvm::any_of(level.slices, [&](const auto &entry) {
      return outer.slices.lookup(entry.first).dim == entry.second.dim;
    });
  });
}

} // namespace

Levels findWindows(Emitter &emitter, ArrayRef<Stage> stages, function_ref<bool(Buffer *)> isLocal) {
  Program &program = emitter.program;
  int64_t budget = emitter.options.target.l2Bytes / 2;
  DenseSet<Buffer *> results;
  for (const Store &store : stages.back().stores)
    results.insert(store.buffer);
  for (const Stage &stage : stages.drop_back())
    if (stage.stores.size() != 1 || !isLocal(stage.stores.front().buffer) ||
        results.contains(stage.stores.front().buffer) ||
        llvm::any_of(loadsUnder(stage.getRoots()),
                     [&](const Access &load) { return results.contains(load.buffer); }) ||
        matchContraction(program, stage, emitter.options))
      return {};
  if (windowBytes({}, stages) <= budget)
    return {};

  Levels levels;
  for (Var var : stages.back().parallel) {
    std::optional<Level> level = traceBack(stages, var);
    if (!level || slicesAgain(levels, *level))
      continue;
    int64_t least = 1;
    for (auto [buffer, slice] : level->slices) {
      int64_t overlap = slice.reach.sizeOf(1) - slice.reach.scale;
      least = std::max(least, kPointsPerOverlap * overlap / slice.reach.scale);
      if (overlap > 0 && buffer->strides[slice.dim] == 1)
        least = std::max(least, kMinContiguousPoints);
    }
    levels.push_back(std::move(*level));
    if (least == 1 && windowBytes(levels, stages) > budget)
      continue;
    // Without an overlap, the stages need no window.
    if (least == 1 || 2 * least > estimate(var->extent))
      return {};
    int64_t &step = levels.back().step;
    int64_t first = windowBytes(levels, stages);
    step = 2;
    int64_t most = 1 + (budget - first) / std::max<int64_t>(windowBytes(levels, stages) - first, 1);
    step = chooseStep(var->extent, least, std::max(most, least), 1,
                      emitter.mostParts(measureBand(emitter, stages)));
    return levels;
  }
  return {};
}

} // namespace pleat::schedule
