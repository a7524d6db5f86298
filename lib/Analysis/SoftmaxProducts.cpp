#include "Analysis/SoftmaxProducts.h"

#include "Analysis/Contraction.h"
#include "Analysis/Reordering.h"
#include "Analysis/Strides.h"
#include "Formula/Loops.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr size_t kMostSoftmaxStages = 7;

class SoftmaxMatcher {
public:
  SoftmaxMatcher(Program &program, ArrayRef<Stage> stages, const CodegenOptions &options)
      : program(program), options(options), stages(stages) {
    for (const Stage &stage : stages.drop_back())
      producers[stage.stores.front().buffer] = &stage;
  }

  std::optional<SoftmaxProduct> match() {
    form = {stages.size(), {}, program.rewrite(stages.back(), inliningMaps())};
    std::optional<Contraction> second = findContraction(form.values, options);
    if (!second || form.values.reduction.size() != 1 || !second->term->type.isF32())
      return std::nullopt;
    int side = readsTemporary(second->factor(1));
    form.key = form.values.reduction.front();
    form.value = second->factor(1 - side);
    AccessPattern output = patternOf(program, form.values.stores.front());
    form.rows = output.sort(program, second->ownLoops[side]);
    form.columns = output.sort(program, second->ownLoops[1 - side]);
    form.total = program.fresh(Node::Pending, second->term->type);
    if (!takeOutScale(second->term, side) || !form.weight->is<math::ExpOp>() ||
        !form.weight->operands[0]->is<arith::SubFOp>() || readsTemporary(form.value))
      return std::nullopt;
    ArrayRef<const Node *> difference = form.weight->operands[0]->operands;
    return matchScores(difference[0]) && matchPeak(difference[1], difference[0]) && matchTotals()
               ? std::optional(form)
               : std::nullopt;
  }

private:
  bool readsTemporary(ArrayRef<const Node *> roots) const {
    return llvm::any_of(loadsUnder(roots),
                        [&](const Access &load) { return producers.contains(load.buffer); });
  }

  /// The stage that stores what `node` loads, at that place.
  std::optional<Stage> defining(const Node *node) {
    const Stage *stage = node->kind == Node::Load ? producers.lookup(node->buffer) : nullptr;
    return stage ? storingWhatIsLoaded(program, *stage, node) : std::nullopt;
  }

  Rewrite inliningMaps() {
    return {.replace = [this](const Node *node) -> const Node * {
      std::optional<Stage> stage = defining(node);
      return stage && stage->accumulators.empty()
                 ? program.rewrite(stage->stores.front().value, inliningMaps())
                 : nullptr;
    }};
  }

  /// The same for a reduction over the keys, which must have `term`.
  std::optional<Stage> reducing(const Node *node, const Node *term,
                                ArrayRef<vector::CombiningKind> kinds) {
    std::optional<Stage> stage = defining(node);
    if (!stage || node->dependsOn(form.key) || stage->accumulators.size() != 1 ||
        stage->reduction.size() != 1 || stage->reduction.front()->extent != form.key->extent)
      return std::nullopt;
    stage = program.rewrite(
        program.replaceVar(*stage, stage->reduction.front(), form.key, form.key), inliningMaps());
    const Accumulator &accumulator = stage->accumulators.front();
    std::optional<Combiner> combiner = matchCombiner(*stage, accumulator, options);
    return combiner && llvm::is_contained(kinds, combiner->kind) && combiner->term == term &&
                   accumulator.init->kind == Node::Constant &&
                   loadsUnder(stage->stores.front().value).empty()
               ? stage
               : std::nullopt;
  }

  /// What each weight is scaled by scales the sum instead, if that starts from zero.
  bool takeOutScale(const Node *term, int side) {
    const Node *factor = form.weight = term->operands[side];
    if (!factor->is<arith::DivFOp, arith::MulFOp>() || factor->operands[1]->dependsOn(form.key))
      return true;
    form.weight = factor->operands[0];
    Accumulator &sum = form.values.accumulators.front();
    form.values.stores =
        epilogueOf(program, form.values, program.reapply(factor, {sum.self, factor->operands[1]}))
            .stores;
    sum.update = combine(program, sum, program.reapply(term, {form.weight, form.value}));
    return sum.init == program.zero(sum.init->type) && defining(factor->operands[1]).has_value();
  }

  bool matchScores(const Node *score) {
    if (score->buffer != stages.front().stores.front().buffer || !defining(score))
      return false;
    form.scores = *defining(score);
    form.scores.parallel = llvm::filter_to_vector(
        form.values.parallel, [&](Var var) { return !llvm::is_contained(form.columns, var); });
    form.scores.parallel.push_back(form.key);
    std::optional<Contraction> first = findContraction(form.scores, options);
    if (!first || !first->isSumOfProducts || !first->term->type.isF32())
      return false;
    int side = first->factor(0)->dependsOn(form.key);
    form.query = first->factor(side);
    form.keyFactor = first->factor(1 - side);
    return !form.query->dependsOn(form.key) &&
           llvm::none_of(form.rows, [&](Var var) { return form.keyFactor->dependsOn(var); }) &&
           llvm::all_of(form.scores.reduction,
                        [](Var var) { return var->extent.getConstant() > 0; }) &&
           isVectorizable(form.scores, form.key) &&
           llvm::all_of(form.rows, [&](Var var) { return isVectorizable(form.scores, var); });
  }

  bool matchPeak(const Node *peak, const Node *score) {
    using enum vector::CombiningKind;
    std::optional<Stage> stage = reducing(peak, score, {MAXIMUMF, MAXNUMF});
    if (!stage)
      return false;
    form.peakStart = stage->accumulators.front().init;
    form.raise = stage->accumulators.front().update;
    return stage->stores.front().value == stage->accumulators.front().self;
  }

  bool matchTotals() {
    auto replace = [&](const Node *node) -> const Node * {
      std::optional<Stage> stage = reducing(node, form.weight, vector::CombiningKind::ADD);
      if (!stage || stage->accumulators.front().init != program.zero(form.total->type))
        return nullptr;
      return epilogueOf(program, *stage, form.total).stores.front().value;
    };
    bool isClear = !readsTemporary(form.values.accumulators.front().init);
    for (Store &store : form.values.stores)
      isClear &= !readsTemporary(store.value = program.rewrite(store.value, {.replace = replace}));
    return isClear && isVectorizable(form.values, form.columns.back());
  }

  Program &program;
  const CodegenOptions &options;
  ArrayRef<Stage> stages;
  DenseMap<Buffer *, const Stage *> producers;
  SoftmaxProduct form{};
};

bool sumsProducts(const Stage &stage, const CodegenOptions &options) {
  std::optional<Contraction> found = findContraction(stage, options);
  return found && found->isSumOfProducts;
}

} // namespace

std::optional<SoftmaxProduct> findSoftmaxProduct(Program &program, ArrayRef<Stage> stages,
                                                 const Lifetimes &lifetimes,
                                                 const CodegenOptions &options) {
  stages = stages.take_front(kMostSoftmaxStages);
  size_t between = stages.drop_front()
                       .take_until([&](auto &each) { return sumsProducts(each, options); })
                       .size();
  if (!sumsProducts(stages.front(), options) || between == 0 || between + 1 == stages.size())
    return std::nullopt;
  stages = stages.take_front(between + 2);
  for (const Stage &stage : stages)
    if (stage.isEmpty() || stage.stores.empty() || stage.condition.test || !stage.isIdempotent())
      return std::nullopt;
  for (const Stage &stage : stages.drop_back())
    if (stage.stores.size() != 1 || !stage.stores.front().guards.empty() || !fillsBuffer(stage) ||
        !lifetimes.isLocal(stage.stores.front().buffer, stages))
      return std::nullopt;
  // One workgroup stores while others still read.
  for (const Store &store : stages.back().stores)
    for (const Stage &stage : stages)
      for (const Access &load : loadsUnder(stage.getRoots()))
        if (load.buffer == store.buffer ||
            (store.buffer->memory && load.buffer->memory == store.buffer->memory))
          return std::nullopt;
  return SoftmaxMatcher(program, stages, options).match();
}

} // namespace pleat::schedule
