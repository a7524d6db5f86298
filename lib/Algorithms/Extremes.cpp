#include "Algorithms/Extremes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// For fewer points, finishing three accumulators costs more than they save.
constexpr int64_t kMinPoints = 100;

/// What an update of the form `self op term` takes in.
const Node *termOf(const Accumulator &accumulator) {
  ArrayRef<const Node *> operands = accumulator.update->operands;
  if (operands.size() != 2 || !llvm::is_contained(operands, accumulator.self))
    return nullptr;
  return operands[operands[0] == accumulator.self];
}

} // namespace

Stage findExtremesAsIntegers(Program &program, Stage stage) {
  if (stage.accumulators.size() != 1 || estimatePoints(stage.reduction) < kMinPoints)
    return stage;
  Accumulator original = stage.accumulators.front();
  const Node *term = termOf(original);
  if (!term || !original.update->is<arith::MaximumFOp, arith::MinimumFOp>() ||
      !isa<Float32Type, Float16Type, BFloat16Type>(term->type) ||
      llvm::is_contained(reachableFrom(term), original.self))
    return stage;

  bool isMaximum = original.update->is<arith::MaximumFOp>();
  auto real = cast<FloatType>(term->type);
  Type integer = IntegerType::get(real.getContext(), real.getWidth());
  const Node *bits = program.convert(arith::BitcastOp::getOperationName(), term, integer);
  const Node *identity = program.constant(IntegerAttr::get(
      integer, APFloat::getInf(real.getFloatSemantics(), isMaximum).bitcastToAPInt()));
  stage.accumulators.clear();
  auto track = [&](StringRef op) {
    const Node *self = program.fresh(Node::Accumulator, integer);
    stage.accumulators.push_back({self, identity, program.apply(op, self, bits)});
    return self;
  };
  // As signed integers the floats run -0 ... -inf, -NaN, +0 ... +inf, +NaN. As unsigned ones the
  // negative half comes last.
  const Node *last = track(arith::MaxSIOp::getOperationName());
  const Node *first = track(arith::MinSIOp::getOperationName());
  const Node *lastUnsigned = track(arith::MaxUIOp::getOperationName());

  using enum arith::CmpIPredicate;
  const Node *wanted = isMaximum ? last : lastUnsigned, *other = isMaximum ? lastUnsigned : last;
  const Node *number = program.select(
      program.compare(isMaximum ? sge : slt, wanted, program.zero(integer)), wanted, first);
  const Node *extreme =
      program.select(program.compare(isMaximum ? ugt : sgt, other, identity), other, number);
  const Node *result = program.reapply(
      original.update,
      {original.init, program.convert(arith::BitcastOp::getOperationName(), extreme, real)});
  return program.rewrite(stage, {.replace = [&](const Node *node) {
                           return node == original.self ? result : nullptr;
                         }});
}

const Node *simplifyNumberExtreme(Program &program, const Accumulator &accumulator) {
  const Node *term = termOf(accumulator);
  auto start = dyn_cast_if_present<FloatAttr>(accumulator.init->attribute);
  if (!term || !accumulator.update->is<arith::MaxNumFOp, arith::MinNumFOp>() || !start ||
      start.getValue().isNaN())
    return accumulator.update;
  auto beats = accumulator.update->is<arith::MaxNumFOp>() ? arith::CmpFPredicate::OGT
                                                          : arith::CmpFPredicate::OLT;
  return program.select(program.compare(beats, term, accumulator.self), term, accumulator.self);
}

} // namespace pleat::schedule
