// A search, such as an argmax, takes new values wherever a key wins a comparison with the best so
// far. Each part also notes where its winner stood. Two parts are then merged by the source's own
// comparison, with the later as the newcomer, so ties go as the source says.

#include "Emit/Gpu/Fold.h"

#include "Analysis/Reordering.h"
#include "Formula/Loops.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

using IntTest = arith::CmpIPredicate;
using FloatTest = arith::CmpFPredicate;

bool usesAccumulator(const Node *formula) {
  return llvm::any_of(reachableFrom(formula),
                      [](const Node *node) { return node->kind == Node::Accumulator; });
}

struct Search {
  const Node *wins, *key;
  const Accumulator *best;
  bool seeksGreatest, isUnsigned;

  const Node *compare(Program &program, const Node *newcomer, const Node *holder) const {
    return wins->operands[0] == key ? program.reapply(wins, {newcomer, holder})
                                    : program.reapply(wins, {holder, newcomer});
  }
  bool isTakenBy(const Accumulator &accumulator) const {
    const Node *update = accumulator.update;
    return update->is<arith::SelectOp>() && update->operands[0] == wins &&
           update->operands[2] == accumulator.self && !usesAccumulator(update->operands[1]) &&
           update->type.isIntOrIndexOrFloat();
  }
};

/// Only an inequality that NaNs fail orders the keys.
std::optional<Search> matchTest(const Stage &stage, const Node *wins) {
  if (!wins->is<arith::CmpFOp, arith::CmpIOp>())
    return std::nullopt;
  int64_t predicate =
      cast<DictionaryAttr>(wins->attribute).getAs<IntegerAttr>("predicate").getInt();
  StringRef name = wins->is<arith::CmpFOp>() ? stringifyEnum(static_cast<FloatTest>(predicate))
                                             : stringifyEnum(static_cast<IntTest>(predicate));
  if (name.size() != 3 || (name[1] != 'g' && name[1] != 'l') ||
      (wins->is<arith::CmpFOp>() && name[0] != 'o'))
    return std::nullopt;
  for (const Accumulator &best : stage.accumulators)
    for (int side : {0, 1})
      if (wins->operands[1 - side] == best.self && !usesAccumulator(wins->operands[side]))
        return Search{wins, wins->operands[side], &best, (name[1] == 'g') == (side == 0),
                      name[0] == 'u'};
  return std::nullopt;
}

/// A search that takes every accumulator that has no combiner.
std::optional<Search> matchSearch(const Stage &stage, const CodegenOptions &options) {
  std::optional<Search> search;
  for (const Accumulator &accumulator : stage.accumulators) {
    if (matchCombiner(stage, accumulator, options))
      continue;
    if (!search && accumulator.update->is<arith::SelectOp>())
      search = matchTest(stage, accumulator.update->operands[0]);
    if (!search || !search->isTakenBy(accumulator))
      return std::nullopt;
  }
  return search;
}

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

/// Whether the best value follows the keys that win, but for NaNs.
bool keepsWinner(const Search &search) {
  const Node *update = search.best->update, *init = search.best->init;
  if (!llvm::is_contained(update->operands, search.key))
    return false;
  if (update->is<arith::MaxNumFOp, arith::MinNumFOp>() &&
      (init->kind != Node::Constant || cast<FloatAttr>(init->attribute).getValue().isNaN()))
    return false;
  if (search.isUnsigned)
    return search.seeksGreatest ? update->is<arith::MaxUIOp>() : update->is<arith::MinUIOp>();
  return search.seeksGreatest ? update->is<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp>()
                              : update->is<arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp>();
}

/// Nothing wins against a best value that has become NaN. This adds a stage that finds the first
/// NaN, and gives a key that loses from there on.
const Node *endAtFirstNaN(Program &program, const Stage &stage, const Node *key) {
  const Node *place = placeIn(program, stage);
  const Node *none = integer(program, std::numeric_limits<int32_t>::max());
  const Node *first = program.fresh(Node::Accumulator, place->type);
  const Node *here = program.select(program.compare(FloatTest::UNO, key, key), place, none);
  Buffer *firsts = program.makeBuffer(place->type, extentsOf(stage.parallel));
  Indices row(stage.parallel.begin(), stage.parallel.end());
  program.stages.push_back(
      {stage.parallel,
       stage.reduction,
       {{first, none, program.apply(arith::MinSIOp::getOperationName(), first, here)}},
       {{firsts, row, first}}});
  auto nan =
      FloatAttr::get(key->type, APFloat::getQNaN(cast<FloatType>(key->type).getFloatSemantics()));
  return program.select(program.compare(IntTest::slt, place, program.load(firsts, row)), key,
                        program.constant(nan));
}

} // namespace

Nodes Fold::merge(Program &program, ArrayRef<const Node *> left,
                  ArrayRef<const Node *> right) const {
  Point point;
  point.bind(stage.accumulators, left);
  for (auto [other, value] : llvm::zip_equal(others, right))
    point.values[other] = value;
  return instantiate(program, merged, point);
}

Nodes Fold::getInits() const {
  return llvm::map_to_vector(stage.accumulators, [](const Accumulator &each) { return each.init; });
}

Nodes Fold::getUpdates() const {
  return llvm::map_to_vector(stage.accumulators,
                             [](const Accumulator &each) { return each.update; });
}

Fold foldOf(Program &program, const Stage &stage, const CodegenOptions &options) {
  std::optional<Search> search = matchSearch(stage, options);
  if (search &&
      (!search->isTakenBy(*search->best) || search->best->update->operands[1] != search->key))
    search.reset();
  if (stage.accumulators.empty() || (!search && !hasCombiners(stage, options)))
    return {stage};

  Fold fold{stage};
  for (const Accumulator &accumulator : stage.accumulators)
    fold.others.push_back(program.fresh(Node::Pending, accumulator.self->type));
  auto both = [&](auto *left, auto *right) {
    return program.apply(arith::AndIOp::getOperationName(), left, right);
  };
  const Node *nowhere = integer(program, -1), *takesOther = nullptr, *beatsStart = nullptr;
  const Node *place = program.fresh(Node::Accumulator, nowhere->type);
  const Node *otherPlace = program.fresh(Node::Pending, nowhere->type);
  if (search) {
    const Node *own = search->best->self;
    const Node *other = fold.others[search->best - stage.accumulators.begin()];
    const Node *found = program.compare(IntTest::ne, place, nowhere);
    const Node *keepsOwn = program.select(
        program.compare(IntTest::sgt, otherPlace, place),
        program.apply(arith::XOrIOp::getOperationName(), search->compare(program, other, own),
                      program.constant(BoolAttr::get(own->type.getContext(), true))),
        search->compare(program, own, other));
    takesOther = program.select(both(found, keepsOwn), program.zero(found->type),
                                program.compare(IntTest::ne, otherPlace, nowhere));
    beatsStart = both(found, search->compare(program, own, search->best->init));
  }

  Nodes terms, finals;
  for (auto [source, own, other] :
       llvm::zip_equal(stage.accumulators, fold.stage.accumulators, fold.others)) {
    if (std::optional<Combiner> combiner = matchCombiner(stage, source, options)) {
      own.init = program.constant(combiner->identity);
      terms.push_back(combiner->term);
      fold.merged.push_back(combine(program, source, other));
      finals.push_back(source.init == own.init ? source.self
                                               : combine(program, source, source.init));
    } else {
      own.init = program.zero(source.self->type);
      terms.push_back(source.update->operands[1]);
      fold.merged.push_back(program.select(takesOther, other, source.self));
      finals.push_back(program.select(beatsStart, source.self, source.init));
    }
  }
  fold.stage.stores = epilogueOf(program, stage, finals).stores;
  if (search) {
    const Node *key = search->key, *here = placeIn(program, stage);
    terms.push_back(isa<FloatType>(key->type)
                        ? program.select(program.compare(FloatTest::ORD, key, key), here, nowhere)
                        : here);
    fold.stage.accumulators.push_back({place, nowhere});
    fold.others.push_back(otherPlace);
    fold.merged.push_back(program.select(takesOther, otherPlace, place));
  }
  Nodes selves = llvm::map_to_vector(fold.stage.accumulators,
                                     [](const Accumulator &each) { return each.self; });
  Nodes updates = fold.merge(program, selves, terms);
  for (auto [accumulator, update] : llvm::zip_equal(fold.stage.accumulators, updates))
    accumulator.update = update;
  return fold;
}

void separateSearches(Program &program, const CodegenOptions &options) {
  for (Stage &stage : std::exchange(program.stages, {})) {
    std::optional<Search> search = matchSearch(stage, options);
    if (search && keepsWinner(*search) && !search->isTakenBy(*search->best)) {
      const Node *key = search->key, *init = search->best->init;
      if (search->best->update->is<arith::MaximumFOp, arith::MinimumFOp>())
        key = endAtFirstNaN(program, stage, key);
      const Node *winner = program.fresh(Node::Accumulator, key->type);
      const Node *wins = search->compare(program, key, winner);
      for (Accumulator &accumulator : stage.accumulators)
        if (search->isTakenBy(accumulator))
          accumulator.update =
              program.select(wins, accumulator.update->operands[1], accumulator.self);
      stage.accumulators.push_back({winner, init, program.select(wins, key, winner)});
    }
    program.stages.push_back(std::move(stage));
  }
}

} // namespace pleat::schedule::grid
