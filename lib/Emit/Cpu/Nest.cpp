// A tile has two versions. The fast one is unrolled and tests nothing; it runs wherever the tile is
// whole and all its guards hold throughout. The careful one is a small loop of masked vectors.
// Where computing twice is harmless, the last tile moves back to be whole, so most nests need only
// the first. Scalable vectors do not move back, as their masks cost nothing.

#include "Emit/Cpu/Nest.h"

#include "Emit/ConstantPool.h"
#include "Emit/Cpu/Prefetch.h"
#include "Emit/Cpu/Threads.h"
#include "Emit/Cpu/Tile.h"
#include "Formula/Loops.h"
#include "Formula/Print.h"
#include "Plan/Cpu/Methods.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// Some of a stage, with its tile, which follows it through changes of variable.
struct Part {
  Stage stage;
  Tile plan;

  /// As `Program::confine`, except that a loop of one point stays.
  Part confine(Program &program, Var &var, const Index &origin, const Index &size) const {
    Var old = std::exchange(var, program.makeLoop(size));
    Part result{program.replaceVar(stage, old, size == 1 ? origin : origin + var, var), plan};
    result.plan.unroll[var] = plan.copiesOf(old);
    if (plan.lane == old)
      result.plan.lane = var;
    if (plan.together == old)
      result.plan.together = var;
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
  NestEmitter(Emitter &emitter, const Nest &planned)
      : emitter(emitter), program(emitter.program), planned(planned) {}

  void emitBlocks(const Part &nest);

private:
  void emitStreamed(const Part &nest, size_t level);
  void emitTiles(const Part &nest);
  void emitTiles(const Part &nest, size_t level, Indices &remaining);
  void emitBothVersions(const Part &tile, ArrayRef<Index> remaining);
  void emitCarefully(const Part &nest, size_t level, const std::optional<Index> &guard);
  bool canMask(const Part &nest);

  Emitter &emitter;
  Program &program;
  const Nest &planned;
  bool mayOverlap = false;
};

bool NestEmitter::canMask(const Part &nest) {
  return nest.plan.isScalable() || llvm::all_of(accessesOf(nest.stage), [&](const Access &access) {
           return !program.addressOf(access).dependsOn(nest.plan.lane) ||
                  hasMasks(emitter.options.target, access.buffer->element);
         });
}

void NestEmitter::emitCarefully(const Part &nest, size_t level, const std::optional<Index> &guard) {
  if (level == nest.stage.parallel.size())
    return emitTile(emitter, program.rewrite(nest.stage, {.protect = guard}), nest.plan);
  Var whole = nest.stage.parallel[level];
  Index width = nest.plan.widthOf(whole);
  emitter.loop(0, whole->extent, width, {}, [&](const Index &origin, ValueRange) {
    Var var = whole;
    Part part = nest.confine(program, var, origin, width);
    bool isPartial = !whole->extent.isMultipleOf(width);
    emitCarefully(part, level + 1, isPartial ? whole->extent - 1 - origin - var : guard);
    return Values();
  });
}

/// `remaining` says, for each parallel loop, how many points are left from the tile's origin.
void NestEmitter::emitBothVersions(const Part &tile, ArrayRef<Index> remaining) {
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
        prefetchStores(emitter, tile.stage, planned.leads);
        emitTile(emitter, program.rewrite(tile.stage, unguarded), tile.plan);
        return Values();
      },
      [&] {
        Part part = tile;
        for (auto [whole, left] : llvm::zip_equal(tile.stage.parallel, remaining)) {
          Var var = whole;
          part = part.confine(program, var, 0, emitter.min(whole->extent, left));
          part.plan.unroll[var] = 1;
        }
        part.plan.together = nullptr;
        // Lanes that share a reduction fix its order, which must be the same in both versions.
        if (!canMask(part) && !llvm::is_contained(part.stage.reduction, part.plan.lane))
          part.plan = {};
        emitCarefully(part, 0, std::nullopt);
        return Values();
      });
}

void NestEmitter::emitTiles(const Part &nest, size_t level, Indices &remaining) {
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

void NestEmitter::emitTiles(const Part &nest) {
  mayOverlap = nest.stage.isIdempotent();
  Indices remaining(nest.stage.parallel.size());
  emitTiles(nest, 0, remaining);
}

/// Keeps the accumulators of a block in cache, and adds a few whole rows to them at a time, in
/// order.
void NestEmitter::emitStreamed(const Part &nest, size_t level) {
  const Stage &stage = nest.stage;
  if (level < stage.parallel.size()) {
    Var whole = stage.parallel[level];
    emitter.forEachSpan(
        whole->extent, whole == nest.plan.lane ? planned.block : nest.plan.sizeOf(whole),
        [&](const Span &span) {
          Var var = whole;
          emitStreamed(nest.confine(program, var, span.origin, span.size), level + 1);
        });
    return;
  }

  Indices place(stage.parallel.begin(), stage.parallel.end());
  Indices shape = llvm::map_to_vector<4>(stage.parallel,
                                         [](Var var) -> Index { return estimate(var->extent); });
  Stage start{.parallel = stage.parallel};
  Part step = nest;
  step.stage.stores.clear();
  SmallVector<const Node *> partials;
  for (Accumulator &accumulator : step.stage.accumulators) {
    Buffer *buffer = emitter.makeScratch(accumulator.self->type, shape);
    start.stores.push_back({buffer, place, accumulator.init});
    step.stage.stores.push_back({buffer, place, accumulator.self});
    partials.push_back(accumulator.init = program.load(buffer, place));
  }
  emitCopy(emitter, start);
  emitter.forEachSpan(stage.reduction.front()->extent, planned.streamedRows, [&](const Span &span) {
    Var rows = stage.reduction.front();
    emitTiles(step.confine(program, rows, span.origin, span.size));
  });
  emitCopy(emitter, epilogueOf(program, stage, partials));
}

void NestEmitter::emitBlocks(const Part &nest) {
  if (planned.streamedRows)
    return emitStreamed(nest, 0);
  if (!planned.block)
    return emitTiles(nest);
  emitter.forEachSpan(nest.plan.lane->extent, planned.block, [&](const Span &span) {
    Var lane = nest.plan.lane;
    emitTiles(nest.confine(program, lane, span.origin, span.size));
  });
}

} // namespace

void emitNest(Emitter &emitter, const Nest &nest) {
  if (nest.stage.isEmpty())
    return;
  llvm::SaveAndRestore scalar(emitter.leaveLoopsToLLVM, !nest.tile.lane);
  Part whole{nest.stage, nest.tile};
  if (!usesThreads(emitter, nest.work))
    return NestEmitter(emitter, nest).emitBlocks(whole);
  SmallVector<Axis> axes;
  for (Var var : nest.sharedLoops)
    axes.push_back({var->extent, nest.tile.sizeOf(var)});
  forEachStripe(emitter, axes, nest.work, [&](ArrayRef<Span> spans) {
    Part stripe = whole;
    for (auto [loop, span] : llvm::zip(nest.sharedLoops, spans)) {
      Var var = loop;
      stripe = stripe.confine(emitter.program, var, span.origin, span.size);
    }
    NestEmitter(emitter, nest).emitBlocks(stripe);
  });
}

void emitCopy(Emitter &emitter, const Stage &stage) {
  if (stage.isEmpty())
    return;
  nameLoops(emitter.program, stage);
  Choices cheapest;
  emitNest(emitter, std::get<Nest>(planStage({emitter.program, emitter.options, *emitter.plans},
                                             stage, cheapest)));
}

void emitConstant(Emitter &emitter, const Stage &stage) {
  emitter.constants->prepare(emitter, stage, [&](const Stage &step) { emitCopy(emitter, step); });
}

} // namespace pleat::schedule
