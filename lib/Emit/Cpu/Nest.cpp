// A tile has two versions. The fast one is unrolled and tests nothing; it runs wherever the tile is
// whole and all its guards hold throughout. The careful one is a small loop of masked vectors.
// Where computing twice is harmless, the last tile moves back to be whole, so most nests need only
// the first. Scalable vectors do not move back, as their masks cost nothing.

#include "Emit/Cpu/Nest.h"

#include "Algorithms/Extremes.h"
#include "Algorithms/Narrowing.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Cpu/Tile.h"
#include "Emit/Report.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Rows that a blocked reduction reads side by side; prefetchers follow that many streams.
constexpr int64_t kStreams = 8;
/// Points of the lane loop that a transposition covers before it moves across.
constexpr int64_t kTransposedBlock = 64;
/// Threads share a nest in blocks of this much work, or in this many blocks if that makes them
/// larger.
constexpr double kBlockCycles = 10'000, kEnoughBlocks = 64;

/// A stage with its plan, which follows it through changes of variable.
struct Nest {
  Stage stage;
  TilePlan plan;

  /// As `Program::confine`, except that a loop of one point stays.
  Nest confine(Program &program, Var &var, const Index &origin, const Index &size) const {
    Var old = std::exchange(var, program.makeLoop(size));
    Nest result{program.replaceVar(stage, old, size == 1 ? origin : origin + var, var), plan};
    result.plan.unroll[var] = plan.copiesOf(old);
    for (Var *role : {&result.plan.lane, &result.plan.across})
      if (*role == old)
        *role = var;
    return result;
  }
};

/// The least value of `guard` over the loops of `tile`, if it is linear in them.
std::optional<Index> leastOver(const Stage &tile, Index guard) {
  for (Var var : llvm::concat<const Var>(tile.parallel, tile.reduction)) {
    std::optional<int64_t> stride = guard.strideOf(var);
    if (!stride)
      return std::nullopt;
    guard = guard - Index(var) * *stride + (var->extent - 1) * std::min<int64_t>(*stride, 0);
  }
  return guard;
}

class NestEmitter {
public:
  explicit NestEmitter(Emitter &emitter) : emitter(emitter), program(emitter.program) {}

  void emitThreaded(const Nest &nest);

private:
  SmallVector<Axis> chooseBlocks(const Nest &nest);
  void emitBlocked(const Nest &nest);
  bool shouldStream(const Nest &nest);
  void emitStreamed(const Stage &stage, Var lane, size_t level);
  void emitTiles(const Nest &nest, size_t level, Indices &remaining);
  void emitBothVersions(const Nest &tile, ArrayRef<Index> remaining);
  void emitCarefully(const Nest &nest, size_t level, const std::optional<Index> &guard);
  bool canMask(const Nest &nest);

  Emitter &emitter;
  Program &program;
  bool mayOverlap = false;
  StoreLeads leads;
};

bool NestEmitter::canMask(const Nest &nest) {
  if (nest.plan.isScalable())
    return true;
  int bits = emitter.options.target.maskedElementBits;
  return llvm::all_of(accessesOf(nest.stage), [&](const Access &access) {
    return !program.addressOf(access).dependsOn(nest.plan.lane) ||
           (bits && 8 * bytesOf(access.buffer->element) >= bits);
  });
}

void NestEmitter::emitCarefully(const Nest &nest, size_t level, const std::optional<Index> &guard) {
  if (level == nest.stage.parallel.size())
    return emitTile(emitter, program.rewrite(nest.stage, {.protect = guard}), nest.plan);
  Var whole = nest.stage.parallel[level];
  Index width = nest.plan.widthOf(whole);
  emitter.loop(0, whole->extent, width, {}, [&](const Index &origin, ValueRange) {
    Var var = whole;
    Nest part = nest.confine(program, var, origin, width);
    bool isPartial = !whole->extent.isMultipleOf(width);
    emitCarefully(part, level + 1, isPartial ? whole->extent - 1 - origin - var : guard);
    return Values();
  });
}

/// `remaining` says, for each parallel loop, how many points are left from the tile's origin.
void NestEmitter::emitBothVersions(const Nest &tile, ArrayRef<Index> remaining) {
  Guards conditions;
  for (auto [var, left] : llvm::zip_equal(tile.stage.parallel, remaining))
    conditions.push_back(left - var->extent);
  Rewrite unguarded;
  auto tryToAssume = [&](ArrayRef<Index> guards) {
    for (const Index &guard : guards) {
      std::optional<Index> least = leastOver(tile.stage, guard);
      // A guard that fails somewhere in every tile stays in the fast version.
      if (least && least->getRange().high >= 0 && !llvm::is_contained(unguarded.assume, guard)) {
        unguarded.assume.push_back(guard);
        conditions.push_back(*least);
      }
    }
  };
  for (const Node *node : reachableFrom(tile.stage.getRoots()))
    tryToAssume(node->guards);
  for (const Store &store : tile.stage.stores)
    tryToAssume(store.guards);
  simplify(conditions);

  emitter.branch(
      emitter.allHold(conditions), {},
      [&] {
        prefetchStores(emitter, tile.stage, leads);
        emitTile(emitter, program.rewrite(tile.stage, unguarded), tile.plan);
        return Values();
      },
      [&] {
        Nest part = tile;
        for (auto [whole, left] : llvm::zip_equal(tile.stage.parallel, remaining)) {
          Var var = whole;
          part = part.confine(program, var, 0, emitter.min(whole->extent, left));
          part.plan.unroll[var] = 1;
        }
        // Lanes that share a reduction fix its order, which must be the same in both versions.
        if (!canMask(part) && !llvm::is_contained(part.stage.reduction, part.plan.lane))
          part.plan = {};
        emitCarefully(part, 0, std::nullopt);
        return Values();
      });
}

void NestEmitter::emitTiles(const Nest &nest, size_t level, Indices &remaining) {
  if (level == nest.stage.parallel.size())
    return emitBothVersions(nest, remaining);
  Var whole = nest.stage.parallel[level];
  Index size = nest.plan.spanOf(whole);
  emitter.loop(0, whole->extent, size, {}, [&](Index origin, ValueRange) {
    bool isEven = whole->extent.isMultipleOf(size);
    if (!isEven && mayOverlap && size.getConstant())
      origin = emitter.max(emitter.min(origin, whole->extent - size), 0);
    remaining[level] = isEven ? size : whole->extent - origin;
    Var var = whole;
    emitTiles(nest.confine(program, var, origin, size), level + 1, remaining);
    return Values();
  });
}

/// Whether tiles would walk down the columns of something large, a few lines from each page.
bool NestEmitter::shouldStream(const Nest &nest) {
  const Stage &stage = nest.stage;
  Var lane = nest.plan.lane;
  if (stage.reduction.empty() || !llvm::is_contained(stage.parallel, lane) ||
      estimate(lane->extent) < 2 * nest.plan.sizeOf(lane) ||
      estimate(stage.reduction.front()->extent) < 4 * kStreams ||
      llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); }))
    return false;
  return llvm::any_of(loadsUnder(stage.getRoots()), [&](const Access &load) {
    Index address = program.addressOf(load);
    int64_t bytes = estimatePoints(load.load->vars) * bytesOf(load.buffer->element);
    return address.strideOf(lane) == 1 && address.dependsOn(stage.reduction.front()) &&
           bytes > emitter.options.target.l2Bytes;
  });
}

/// Keeps the accumulators in cache, and adds a few whole rows to them at a time, in order.
void NestEmitter::emitStreamed(const Stage &stage, Var lane, size_t level) {
  // The other parallel loops become outer loops, except for a few points that can share loads.
  constexpr int64_t kSharingPoints = 4;
  if (level < stage.parallel.size()) {
    Var whole = stage.parallel[level];
    int64_t rowBytes = bytesOf(stage.accumulators.front().self->type);
    int64_t step = whole == lane ? emitter.options.target.l1Bytes / 2 / rowBytes
                   : level + 2 >= stage.parallel.size() ? kSharingPoints
                                                        : 1;
    emitter.forEachSpan(whole->extent, step, [&](const Span &span) {
      Var var = whole;
      Stage part = program.confine(stage, var, span.origin, span.size);
      emitStreamed(part, lane, level + (var != nullptr));
    });
    return;
  }

  Indices place(stage.parallel.begin(), stage.parallel.end());
  Indices shape = llvm::map_to_vector<4>(stage.parallel,
                                         [](Var var) -> Index { return estimate(var->extent); });
  Stage start{.parallel = stage.parallel}, step = stage;
  step.stores.clear();
  SmallVector<const Node *> partials;
  for (Accumulator &accumulator : step.accumulators) {
    Buffer *buffer = emitter.makeScratch(accumulator.self->type, shape);
    start.stores.push_back({buffer, place, accumulator.init});
    step.stores.push_back({buffer, place, accumulator.self});
    partials.push_back(accumulator.init = program.load(buffer, place));
  }
  emitNest(emitter, start);
  emitter.forEachSpan(stage.reduction.front()->extent, kStreams, [&](const Span &span) {
    Var rows = stage.reduction.front();
    emitNest(emitter, program.confine(step, rows, span.origin, span.size));
  });
  emitNest(emitter, epilogueOf(program, stage, partials));
}

void NestEmitter::emitBlocked(const Nest &nest) {
  const TilePlan &plan = nest.plan;
  llvm::SaveAndRestore scalar(emitter.leaveLoopsToLLVM, !plan.lane);
  if (shouldStream(nest))
    return emitStreamed(nest.stage, plan.lane, 0);

  mayOverlap = nest.stage.isIdempotent();
  Indices remaining(nest.stage.parallel.size());
  bool isLargeTransposition = nest.stage.reduction.empty() && plan.across &&
                              estimate(plan.across->extent) > kTransposedBlock &&
                              estimate(plan.lane->extent) > 2 * kTransposedBlock &&
                              plan.lane == nest.stage.parallel.back();
  auto emitAll = [&](const Nest &part) {
    leads = chooseStoreLeads(emitter, part.stage, part.plan);
    emitTiles(part, 0, remaining);
  };
  if (!isLargeTransposition)
    return emitAll(nest);
  emitter.forEachSpan(plan.lane->extent, kTransposedBlock, [&](const Span &span) {
    Var lane = plan.lane;
    emitAll(nest.confine(program, lane, span.origin, span.size));
  });
}

/// The outermost loops, a tile at a time: as few as keep many threads level.
SmallVector<Axis> NestEmitter::chooseBlocks(const Nest &nest) {
  double cycles = estimateCycles(nest.stage, emitter.options.target);
  bool isKnown = llvm::all_of(nest.stage.parallel,
                              [](Var var) { return var->extent.getConstant().has_value(); });
  double wanted = isKnown ? std::max(kBlockCycles, cycles / kEnoughBlocks) : 4 * kBlockCycles;
  SmallVector<Axis> axes;
  for (Var var : nest.stage.parallel) {
    int64_t size = nest.plan.sizeOf(var);
    axes.push_back({var->extent, size});
    cycles /= static_cast<double>(std::max<int64_t>(estimate(var->extent) / size, 1));
    if (cycles <= wanted)
      break;
  }
  return axes;
}

void NestEmitter::emitThreaded(const Nest &nest) {
  reportNest(emitter, nest.stage, nest.plan);
  Workload work{cyclesAtRunTime(program, nest.stage, emitter.options.target)};
  if (!emitter.usesThreads(work.cycles) || nest.stage.parallel.empty())
    return emitBlocked(nest);
  // Narrower pieces would read less of each row at a time.
  if (shouldStream(nest))
    work.piecesPerThread = 1;
  emitter.forEachStripe(chooseBlocks(nest), work, [&](ArrayRef<Span> spans) {
    Nest block = nest;
    for (auto [whole, span] : llvm::zip(nest.stage.parallel, spans)) {
      Var var = whole;
      block = block.confine(program, var, span.origin, span.size);
    }
    emitBlocked(block);
  });
}

} // namespace

void emitNest(Emitter &emitter, Stage stage) {
  if (stage.isEmpty())
    return;
  Program &program = emitter.program;
  stage = mergeContiguousLoops(program, unrollSmallReduction(program, std::move(stage)));
  stage = findExtremesAsIntegers(program, narrowIntegers(program, stage));
  NestEmitter(emitter).emitThreaded({stage, planTile(program, stage, emitter.options)});
}

} // namespace pleat::schedule
