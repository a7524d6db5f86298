#include "Analysis/Search.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A test that holds wherever `accumulator` may change. Null if none is known.
const Node *findChangeTest(Program &program, const Accumulator &accumulator) {
  const Node *update = accumulator.update, *self = accumulator.self;
  if (update->is<arith::SelectOp>() && update->operands[2] == self)
    return update->operands[0];
  if (update->is<arith::SelectOp>() && update->operands[1] == self)
    return program.apply(arith::XOrIOp::getOperationName(), update->operands[0],
                         program.constant(BoolAttr::get(self->type.getContext(), true)));
  if (update->operands.size() != 2 || !llvm::is_contained(update->operands, self))
    return nullptr;
  const Node *term = update->operands[update->operands[0] == self];
  auto test = [&](auto predicate) { return program.compare(predicate, term, self); };
  if (update->is<arith::MaximumFOp, arith::MaxNumFOp>())
    return test(arith::CmpFPredicate::UGE);
  if (update->is<arith::MinimumFOp, arith::MinNumFOp>())
    return test(arith::CmpFPredicate::ULE);
  if (update->is<arith::MaxSIOp>())
    return test(arith::CmpIPredicate::sgt);
  if (update->is<arith::MinSIOp>())
    return test(arith::CmpIPredicate::slt);
  if (update->is<arith::MaxUIOp>())
    return test(arith::CmpIPredicate::ugt);
  return update->is<arith::MinUIOp>() ? test(arith::CmpIPredicate::ult) : nullptr;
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

const Node *findSearchTest(Program &program, const Stage &stage) {
  const Node *any = nullptr;
  for (const Accumulator &accumulator : stage.accumulators) {
    const Node *test = findChangeTest(program, accumulator);
    if (!test || !canTestAhead(program, test, stage.reduction.back()))
      return nullptr;
    any = any ? program.apply(arith::OrIOp::getOperationName(), any, test) : test;
  }
  return any;
}

} // namespace pleat::schedule
