#include "Emit/Cpu/Reductions.h"

#include "Analysis/Search.h"
#include "Emit/Cpu/Nest.h"
#include "Emit/Evaluator.h"
#include "Emit/Report.h"
#include "Formula/Cost.h"
#include "Formula/Loops.h"
#include "Plan/Cpu/TilePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// With more results, the threads can share those.
constexpr int64_t kMaxSplitResults = 64;
constexpr int64_t kMaxSplitParts = 64;
/// Parts of a single loop start at multiples of this, and so have no vectors left over.
constexpr int64_t kSplitUnit = 64;
/// A shorter search finds something new in too many of its blocks.
constexpr int64_t kMinSearchPoints = 1024;
constexpr int64_t kSearchVectors = 4;

class SearchEmitter {
public:
  SearchEmitter(Emitter &emitter, const Stage &stage, const Node *test)
      : emitter(emitter), program(emitter.program), stage(stage), test(test) {}

  void emit(ArrayRef<Span> spans) {
    for (auto [var, span] : llvm::zip_equal(stage.parallel, spans))
      point[var] = span.origin;
    Values finals = search(0, evaluateEach(&Accumulator::init, {}));
    Stage stores = epilogueOf(program, stage, knownNodes(finals));
    evaluateStores(emitter, nullptr, program.rewrite(stores, {point}).stores);
  }

private:
  SmallVector<const Node *> knownNodes(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return program.known(value); });
  }

  const Node *atPoint(const Node *node, ValueRange state) {
    Rewrite change = state.empty() ? Rewrite() : withAccumulators(stage, knownNodes(state));
    change.substitution = point;
    return program.rewrite(node, change);
  }

  Values evaluateEach(const Node *Accumulator::*formula, ValueRange state) {
    return evaluate(emitter, nullptr, llvm::map_to_vector(stage.accumulators, [&](auto &each) {
                      return atPoint(each.*formula, state);
                    }));
  }

  Values visit(const Index &begin, const Index &end, ValueRange state) {
    return emitter.loop(begin, end, 1, state, [&](const Index &position, ValueRange now) {
      point[stage.reduction.back()] = position;
      return evaluateEach(&Accumulator::update, now);
    });
  }

  Values search(size_t level, ValueRange state) {
    Var var = stage.reduction[level];
    if (var != stage.reduction.back())
      return emitter.loop(0, var->extent, 1, state, [&](const Index &position, ValueRange now) {
        point[var] = position;
        return search(level + 1, now);
      });

    int64_t narrowest = sizeof(int64_t);
    for (const Access &load : loadsUnder(test))
      narrowest = std::min(narrowest, bytesOf(load.buffer->element));
    Index lanes =
        program.vscale * (emitter.options.target.vectorBits / 8 / std::max<int64_t>(narrowest, 2));
    Index size = lanes * kSearchVectors;
    Index whole = program.multiply(emitter.floorDiv(var->extent, size), size);
    Values found = emitter.loop(0, whole, size, state, [&](const Index &origin, ValueRange now) {
      Var lane = program.makeLoop(lanes);
      const Node *any = nullptr;
      for (int64_t number : llvm::seq(kSearchVectors)) {
        point[var] = origin + lanes * number + lane;
        const Node *here = atPoint(test, now);
        any = any ? program.apply(arith::OrIOp::getOperationName(), any, here) : here;
      }
      Value changes = vector::ReductionOp::create(emitter.builder, vector::CombiningKind::OR,
                                                  evaluate(emitter, lane, any)[0]);
      return emitter.branch(
          changes, now.getTypes(), [&] { return visit(origin, origin + size, now); },
          [&] { return Values(now); });
    });
    return visit(whole, var->extent, found);
  }

  Emitter &emitter;
  Program &program;
  const Stage &stage;
  const Node *test;
  Substitution point;
};

} // namespace

bool emitSplitReduction(Emitter &emitter, const Stage &stage) {
  Program &program = emitter.program;
  Index cycles = cyclesAtRunTime(program, stage, emitter.options.target);
  // A power of two tends to divide the extent, and to share out evenly.
  auto most = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::min(emitter.mostParts(cycles), kMaxSplitParts)));
  if (most == 1 || stage.reduction.empty() ||
      estimate(stage.reduction.front()->extent) < estimatePoints(stage.parallel) ||
      estimatePoints(stage.parallel) > kMaxSplitResults ||
      llvm::any_of(stage.parallel, [](Var var) { return !var->extent.getConstant(); }) ||
      llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); }) ||
      !hasCombiners(stage, emitter.options))
    return false;

  reportDecision(emitter, "the reduction is cut into " + Twine(most) + " parts" +
                              (cycles.getConstant() ? "" : " at most"));
  Index parts = emitter.countParts(cycles, most);
  Var part = program.makeLoop(parts);
  Indices place{part}, shape = extentsOf(stage.parallel);
  place.append(stage.parallel.begin(), stage.parallel.end());
  shape.insert(shape.begin(), most);
  Stage partial = stage, total = stage;
  partial.stores.clear();
  total.reduction = {part};
  for (auto [own, all] : llvm::zip_equal(partial.accumulators, total.accumulators)) {
    Combiner combiner = *matchCombiner(stage, own, emitter.options);
    Buffer *buffer = emitter.makeScratch(own.self->type, shape);
    own = {own.self, program.constant(combiner.identity), combine(program, own, combiner.term)};
    partial.stores.push_back({buffer, place, own.self});
    all.update = combine(program, all, program.load(buffer, place));
  }
  const Index &extent = stage.reduction.front()->extent;
  int64_t unit = stage.reduction.size() == 1 ? kSplitUnit : 1;
  Index step = emitter.ceilDiv(program.ceilDiv(extent, unit), parts) * unit;
  emitter.forEachBlock({{parts}}, {cycles}, [&](ArrayRef<Span> spans) {
    Var var = stage.reduction.front();
    Index origin = program.multiply(spans[0].origin, step);
    Index size = emitter.max(emitter.min(step, extent - origin), 0);
    emitNest(emitter, program.confine(program.replaceVar(partial, part, spans[0].origin), var,
                                      origin, size));
  });
  emitter.withoutThreads([&] { emitNest(emitter, total); });
  return true;
}

bool emitSearch(Emitter &emitter, const Stage &stage) {
  Program &program = emitter.program;
  if (stage.reduction.empty() || estimate(stage.reduction.back()->extent) < kMinSearchPoints ||
      hasCombiners(stage, emitter.options) || !isVectorizable(stage, stage.reduction.back()) ||
      llvm::any_of(stage.stores, [](const Store &store) { return !store.guards.empty(); }))
    return false;
  const Node *any = findSearchTest(program, stage);
  if (!any)
    return false;

  reportDecision(emitter, "a search: vectors test each block, and scalars visit it on a match");
  SmallVector<Axis> axes;
  for (Var var : stage.parallel)
    axes.push_back({var->extent});
  Index cycles = cyclesAtRunTime(program, stage, emitter.options.target);
  emitter.forEachBlock(axes, {cycles}, [&](ArrayRef<Span> spans) {
    SearchEmitter(emitter, stage, any).emit(spans);
  });
  return true;
}

} // namespace pleat::schedule
