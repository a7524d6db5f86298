#include "Analysis/Search.h"

#include "Analysis/Reordering.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

using IntTest = arith::CmpIPredicate;
using FloatTest = arith::CmpFPredicate;

/// An update that either keeps its accumulator or takes `value`.
struct Change {
  const Node *value;
  /// The condition of a select. Null for a maximum or a minimum.
  const Node *test = nullptr;
  bool takesWhereTestFails = false;
  bool seeksGreatest = false, isUnsigned = false;
};

std::optional<Change> matchChange(const Accumulator &accumulator) {
  const Node *update = accumulator.update, *self = accumulator.self;
  ArrayRef<const Node *> operands = update->operands;
  if (update->is<arith::SelectOp>() && llvm::is_contained(operands.drop_front(), self))
    return Change{operands[operands[2] == self ? 1 : 2], operands[0], operands[2] != self};
  bool isMaximum =
      update->is<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp>();
  bool isMinimum =
      update->is<arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp>();
  if ((!isMaximum && !isMinimum) || !llvm::is_contained(operands, self))
    return std::nullopt;
  return Change{.value = operands[operands[0] == self],
                .seeksGreatest = isMaximum,
                .isUnsigned = update->is<arith::MaxUIOp, arith::MinUIOp>()};
}

/// A test that holds wherever `self` may change.
const Node *testOf(Program &program, const Change &change, const Node *self) {
  if (change.takesWhereTestFails)
    return program.apply(arith::XOrIOp::getOperationName(), change.test,
                         program.constant(BoolAttr::get(self->type.getContext(), true)));
  if (change.test)
    return change.test;
  auto compare = [&](auto greater, auto less) {
    return program.compare(change.seeksGreatest ? greater : less, change.value, self);
  };
  if (isa<FloatType>(self->type))
    return compare(FloatTest::UGE, FloatTest::ULE);
  return change.isUnsigned ? compare(IntTest::ugt, IntTest::ult)
                           : compare(IntTest::sgt, IntTest::slt);
}

bool usesAccumulator(const Node *formula) {
  return llvm::any_of(reachableFrom(formula),
                      [](const Node *node) { return node->kind == Node::Accumulator; });
}

/// Only an inequality that NaNs fail orders the keys.
std::optional<KeyedSearch> matchTest(const Stage &stage, const Node *wins) {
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
        return KeyedSearch{wins, wins->operands[side], &best, (name[1] == 'g') == (side == 0),
                           name[0] == 'u'};
  return std::nullopt;
}

/// Lanes see accumulators that are out of date, which is harmless only to a comparison.
bool canTestAhead(Program &program, const Node *test, Var var) {
  return llvm::all_of(reachableFrom(test), [&](const Node *node) {
    if (node->kind == Node::Load) {
      std::optional<int64_t> stride = program.addressOf(*node->buffer, node->indices).strideOf(var);
      return node->operands.empty() && (stride == 0 || stride == 1);
    }
    return !node->canTrap() && (node->is<arith::CmpFOp, arith::CmpIOp>() ||
                                llvm::none_of(node->operands, [](const Node *operand) {
                                  return operand->kind == Node::Accumulator;
                                }));
  });
}

} // namespace

const Node *KeyedSearch::compare(Program &program, const Node *newcomer, const Node *holder) const {
  return wins->operands[0] == key ? program.reapply(wins, {newcomer, holder})
                                  : program.reapply(wins, {holder, newcomer});
}

const Node *KeyedSearch::takenBy(const Accumulator &accumulator) const {
  std::optional<Change> change = matchChange(accumulator);
  bool isTaken = change && change->test == wins && !change->takesWhereTestFails &&
                 !usesAccumulator(change->value) && change->value->type.isIntOrIndexOrFloat();
  return isTaken ? change->value : nullptr;
}

bool KeyedSearch::keepsWinnerByExtreme() const {
  const Node *init = best->init;
  if (best->update->is<arith::MaxNumFOp, arith::MinNumFOp>() &&
      (init->kind != Node::Constant || cast<FloatAttr>(init->attribute).getValue().isNaN()))
    return false;
  std::optional<Change> change = matchChange(*best);
  return change && !change->test && change->value == key &&
         change->seeksGreatest == seeksGreatest && change->isUnsigned == isUnsigned;
}

std::optional<KeyedSearch> findKeyedSearch(const Stage &stage, const CodegenOptions &options) {
  std::optional<KeyedSearch> search;
  for (const Accumulator &accumulator : stage.accumulators) {
    if (matchCombiner(stage, accumulator, options))
      continue;
    if (!search && accumulator.update->is<arith::SelectOp>())
      search = matchTest(stage, accumulator.update->operands[0]);
    if (!search || !search->takenBy(accumulator))
      return std::nullopt;
  }
  return search;
}

const Node *findSearchTest(Program &program, const Stage &stage) {
  const Node *any = nullptr;
  for (const Accumulator &accumulator : stage.accumulators) {
    std::optional<Change> change = matchChange(accumulator);
    const Node *test = change ? testOf(program, *change, accumulator.self) : nullptr;
    if (!test || !canTestAhead(program, test, stage.reduction.back()))
      return nullptr;
    any = any ? program.apply(arith::OrIOp::getOperationName(), any, test) : test;
  }
  return any;
}

} // namespace pleat::schedule
