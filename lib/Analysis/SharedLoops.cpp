#include "Analysis/SharedLoops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

struct SliceFinder {
  bool slices(const Access &access, Var var, Level &level) const;
  std::optional<Level> findLevel(Var first) const;

  Program &program;
  ArrayRef<StageFacts> stages;
  DenseSet<Buffer *> written;
  /// How many stages use each buffer. One stage alone may store to it in any order.
  std::map<Buffer *, int> users;
  Levels levels;
};

/// Whether each step of `var` keeps `access` to a slice of its own, the same as other accesses
/// have.
bool SliceFinder::slices(const Access &access, Var var, Level &level) const {
  const Index *index =
      llvm::find_if(access.indices, [&](const Index &i) { return i.dependsOn(var); });
  if (index == access.indices.end())
    return false;
  auto dim = static_cast<unsigned>(index - access.indices.begin());
  int64_t scale = index->strideOf(var).value_or(0);
  // An outer level accounts for its variable only in the dimension that it slices.
  Substitution outer;
  for (const Level &each : levels)
    if (each.slices.lookup(access.buffer).dim == dim)
      for (Var own : each.vars)
        outer[own] = 0;
  Range rest = program.substitute(*index - Index(var) * scale, outer).getRange();
  if (rest.low < 0 || rest.high >= scale ||
      (access.load && llvm::is_contained(access.load->dims, dim)))
    return false;
  const Slice &agreed =
      level.slices.try_emplace(access.buffer, Slice{dim, {scale, {0, scale - 1}}}).first->second;
  return agreed.dim == dim && agreed.coverage.scale == scale;
}

std::optional<Level> SliceFinder::findLevel(Var first) const {
  Level level;
  for (const StageFacts &facts : stages) {
    ArrayRef<Access> own = facts.accesses;
    auto fits = [&](Var var) {
      Level trial = level;
      bool isConnected = llvm::any_of(
          own, [&](const Access &access) { return level.slices.contains(access.buffer); });
      if (llvm::any_of(levels,
                       [&](const Level &outer) { return llvm::is_contained(outer.vars, var); }) ||
          var->extent != first->extent || (level.vars.empty() ? var != first : !isConnected) ||
          !llvm::all_of(own, [&](const Access &access) {
            return !written.contains(access.buffer) || slices(access, var, trial) ||
                   (!access.load && users.at(access.buffer) == 1);
          }))
        return false;
      trial.vars.push_back(var);
      trial.coverages.emplace_back();
      level = std::move(trial);
      return true;
    };
    if (llvm::none_of(facts.stage.parallel, fits))
      return std::nullopt;
  }
  return level;
}

/// Widens the slice of `load`'s buffer to what it reads while `var` covers `coverage`.
bool addReader(Level &level, const Access &load, Var var, Coverage coverage) {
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
  Coverage read{
      stride * coverage.scale,
      {stride * coverage.around.low + rest.low, stride * coverage.around.high + rest.high}};
  Slice &slice = level.slices.try_emplace(load.buffer, Slice{dim, read}).first->second;
  slice.coverage.around = {std::min(slice.coverage.around.low, read.around.low),
                           std::max(slice.coverage.around.high, read.around.high)};
  return slice.dim == dim && slice.coverage.scale == read.scale;
}

/// Follows `last`, a loop of the last stage, back through the stages that feed it.
std::optional<Level> traceBack(ArrayRef<StageFacts> stages, Var last) {
  DenseSet<Buffer *> made;
  for (const StageFacts &facts : stages.drop_back())
    made.insert(facts.stage.stores.front().buffer);
  Level level;
  for (const StageFacts &facts : llvm::reverse(stages)) {
    const Stage &stage = facts.stage;
    Var var = last;
    Coverage coverage;
    if (&facts != &stages.back()) {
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
      coverage = slice.coverage;
    }
    level.vars.insert(level.vars.begin(), var);
    level.coverages.insert(level.coverages.begin(), coverage);
    for (const Access &load : facts.accesses)
      if (load.load && made.contains(load.buffer) && !addReader(level, load, var, coverage))
        return std::nullopt;
  }
  return level;
}

bool slicesAgain(const Levels &levels, const Level &level) {
  return llvm::any_of(levels, [&](const Level &outer) {
    return llvm::any_of(level.slices, [&](const auto &entry) {
      return outer.slices.lookup(entry.first).dim == entry.second.dim;
    });
  });
}

} // namespace

Levels findSlices(Program &program, ArrayRef<StageFacts> stages) {
  SliceFinder finder{program, stages};
  for (const StageFacts &facts : stages) {
    for (const Store &store : facts.stage.stores)
      finder.written.insert(store.buffer);
    DenseSet<Buffer *> used;
    for (const Access &access : facts.accesses)
      finder.users[access.buffer] += used.insert(access.buffer).second;
  }
  for (Var first : stages.front().stage.parallel) {
    std::optional<Level> level = finder.findLevel(first);
    if (!level)
      break;
    finder.levels.push_back(std::move(*level));
  }
  return finder.levels;
}

Levels findWindows(ArrayRef<StageFacts> stages, function_ref<bool(Buffer *)> isLocal) {
  DenseSet<Buffer *> results;
  for (const Store &store : stages.back().stage.stores)
    results.insert(store.buffer);
  for (const StageFacts &facts : stages.drop_back())
    if (facts.stage.stores.size() != 1 || !isLocal(facts.stage.stores.front().buffer) ||
        llvm::any_of(facts.accesses,
                     [&](const Access &each) { return results.contains(each.buffer); }))
      return {};
  Levels levels;
  for (Var var : stages.back().stage.parallel)
    if (std::optional<Level> level = traceBack(stages, var); level && !slicesAgain(levels, *level))
      levels.push_back(std::move(*level));
  return levels;
}

} // namespace pleat::schedule
