// A search, such as an argmax, takes new values wherever a key wins a comparison with the best so
// far. Each part also notes where its winner stood. Two parts are then merged by the source's own
// comparison, with the later as the newcomer, so ties go as the source says.

#include "Algorithms/Merging.h"

#include "Analysis/Reordering.h"
#include "Analysis/Search.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

const Node *integer(Program &program, int32_t value) {
  return program.constant(Builder(program.location.getContext()).getI32IntegerAttr(value));
}

/// The number of the reduction's point, in the source's order.
const Node *placeIn(Program &program, const Stage &stage) {
  Index place;
  for (Var var : stage.reduction)
    place = program.multiply(place, var->extent) + var;
  return program.convert(arith::IndexCastOp::getOperationName(), program.position(place),
                         integer(program, 0)->type);
}

/// Nothing wins against a best value that has become NaN. This adds a stage that finds the first
/// NaN, and gives a key that loses from there on.
const Node *endAtFirstNaN(Program &program, const Stage &stage, const Node *key) {
  const Node *place = placeIn(program, stage);
  const Node *none = integer(program, std::numeric_limits<int32_t>::max());
  const Node *first = program.fresh(Node::Accumulator, place->type);
  const Node *here =
      program.select(program.compare(arith::CmpFPredicate::UNO, key, key), place, none);
  Buffer *firsts = program.makeBuffer(place->type, extentsOf(stage.parallel));
  Indices row(stage.parallel.begin(), stage.parallel.end());
  program.stages.push_back(
      {stage.parallel,
       stage.reduction,
       {{first, none, program.apply(arith::MinSIOp::getOperationName(), first, here)}},
       {{firsts, row, first}},
       /*reorderable=*/true,
       stage.ops});
  auto nan =
      FloatAttr::get(key->type, APFloat::getQNaN(cast<FloatType>(key->type).getFloatSemantics()));
  return program.select(
      program.compare(arith::CmpIPredicate::slt, place, program.load(firsts, row)), key,
      program.constant(nan));
}

} // namespace

Nodes MergingStage::merge(Program &program, ArrayRef<const Node *> left,
                          ArrayRef<const Node *> right) const {
  Rewrite change = withAccumulators(stage, left);
  change.replace = [&, own = change.replace](const Node *node) {
    size_t place = llvm::find(others, node) - others.begin();
    return place < others.size() ? right[place] : own(node);
  };
  return llvm::map_to_vector(merged, [&](auto *each) { return program.rewrite(each, change); });
}

void MergingStage::setTerms(Program &program, ArrayRef<const Node *> terms) {
  Nodes selves = llvm::map_to_vector(stage.accumulators, [](auto &each) { return each.self; });
  for (auto [accumulator, update] :
       llvm::zip_equal(stage.accumulators, merge(program, selves, terms)))
    accumulator.update = update;
}

Nodes MergingStage::getInits() const {
  return llvm::map_to_vector(stage.accumulators, [](const Accumulator &each) { return each.init; });
}

Nodes MergingStage::getUpdates() const {
  return llvm::map_to_vector(stage.accumulators,
                             [](const Accumulator &each) { return each.update; });
}

MergingStage makeMerging(Program &program, const Stage &stage, const CodegenOptions &options) {
  std::optional<KeyedSearch> search = findKeyedSearch(stage, options);
  if (search && search->takenBy(*search->best) != search->key)
    search.reset();
  if (stage.accumulators.empty() || (!search && !hasCombiners(stage, options)))
    return {stage};

  MergingStage merging{stage};
  for (const Accumulator &accumulator : stage.accumulators)
    merging.others.push_back(program.fresh(Node::Pending, accumulator.self->type));
  auto both = [&](auto *left, auto *right) {
    return program.apply(arith::AndIOp::getOperationName(), left, right);
  };
  const Node *nowhere = integer(program, -1), *takesOther = nullptr, *beatsStart = nullptr;
  const Node *place = program.fresh(Node::Accumulator, nowhere->type);
  const Node *otherPlace = program.fresh(Node::Pending, nowhere->type);
  if (search) {
    const Node *own = search->best->self;
    const Node *other = merging.others[search->best - stage.accumulators.begin()];
    const Node *found = program.compare(arith::CmpIPredicate::ne, place, nowhere);
    const Node *keepsOwn = program.select(
        program.compare(arith::CmpIPredicate::sgt, otherPlace, place),
        program.apply(arith::XOrIOp::getOperationName(), search->compare(program, other, own),
                      program.constant(BoolAttr::get(own->type.getContext(), true))),
        search->compare(program, own, other));
    takesOther = program.select(both(found, keepsOwn), program.zero(found->type),
                                program.compare(arith::CmpIPredicate::ne, otherPlace, nowhere));
    beatsStart = both(found, search->compare(program, own, search->best->init));
  }

  Nodes terms, finals;
  for (auto [source, own, other] :
       llvm::zip_equal(stage.accumulators, merging.stage.accumulators, merging.others)) {
    if (std::optional<Combiner> combiner = matchCombiner(stage, source, options)) {
      own.init = program.constant(combiner->identity);
      terms.push_back(combiner->term);
      merging.merged.push_back(combine(program, source, other));
      finals.push_back(source.init == own.init ? source.self
                                               : combine(program, source, source.init));
    } else {
      own.init = program.zero(source.self->type);
      terms.push_back(search->takenBy(source));
      merging.merged.push_back(program.select(takesOther, other, source.self));
      finals.push_back(program.select(beatsStart, source.self, source.init));
    }
  }
  merging.stage.stores = epilogueOf(program, stage, finals).stores;
  if (search) {
    const Node *key = search->key, *here = placeIn(program, stage);
    terms.push_back(
        isa<FloatType>(key->type)
            ? program.select(program.compare(arith::CmpFPredicate::ORD, key, key), here, nowhere)
            : here);
    merging.stage.accumulators.push_back({place, nowhere});
    merging.others.push_back(otherPlace);
    merging.merged.push_back(program.select(takesOther, otherPlace, place));
  }
  merging.setTerms(program, terms);
  return merging;
}

void separateSearches(Program &program, const CodegenOptions &options) {
  for (Stage &stage : std::exchange(program.stages, {})) {
    std::optional<KeyedSearch> search = findKeyedSearch(stage, options);
    if (search && search->keepsWinnerByExtreme()) {
      const Node *key = search->key, *init = search->best->init;
      if (search->best->update->is<arith::MaximumFOp, arith::MinimumFOp>())
        key = endAtFirstNaN(program, stage, key);
      const Node *winner = program.fresh(Node::Accumulator, key->type);
      const Node *wins = search->compare(program, key, winner);
      for (Accumulator &accumulator : stage.accumulators)
        if (const Node *taken = search->takenBy(accumulator))
          accumulator.update = program.select(wins, taken, accumulator.self);
      stage.accumulators.push_back({winner, init, program.select(wins, key, winner)});
    }
    program.stages.push_back(std::move(stage));
  }
}

} // namespace pleat::schedule
