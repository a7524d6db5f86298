// An `scf.for` runs while its counter is below the bound, but a counter that is stepped in its own
// type may wrap around first: i8 goes from 120 by 20 to -116. Such a loop counts its trips instead.

#include "Load/Load.h"
#include "Support/FoldingBuilder.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat {
namespace {

bool mayWrap(scf::ForOp loop) {
  APInt step, end;
  bool hasStep = matchPattern(loop.getStep(), m_ConstantInt(&step));
  if (hasStep && step.isOne())
    return false;
  // An index that is not a constant is taken to count something, far below 2^63.
  if (!hasStep || !matchPattern(loop.getUpperBound(), m_ConstantInt(&end)))
    return !loop.getStep().getType().isIndex();
  bool overflows = false;
  (void)(loop.getUnsignedCmp() ? end.uadd_ov(step - 1, overflows)
                               : end.sadd_ov(step - 1, overflows));
  return overflows;
}

void countTrips(scf::ForOp loop) {
  using enum arith::CmpIPredicate;
  FoldingBuilder b(loop);
  Value first = loop.getLowerBound(), end = loop.getUpperBound(), step = loop.getStep();
  Value zero = b.integer(step.getType(), 0);
  Value one = b.integer(step.getType(), 1);
  // The span of a loop that runs fits its type as an unsigned number. A step of 0 must not trap.
  Value span = b.minus(b.minus(end, first), one);
  Value divisor = b.select(b.is(step, eq, zero), one, step);
  Value trips = b.plus(folded<arith::DivUIOp>(b, span, divisor), one);
  Value runs = b.is(first, loop.getUnsignedCmp() ? ult : slt, end);
  loop.setLowerBound(zero);
  loop.setUpperBound(b.select(runs, trips, zero));
  loop.setStep(one);
  loop.setUnsignedCmp(true);
  b.setInsertionPointToStart(loop.getBody());
  auto distance = arith::MulIOp::create(b, loop.getInductionVar(), step);
  loop.getInductionVar().replaceAllUsesExcept(arith::AddIOp::create(b, first, distance), distance);
}

} // namespace

void keepCountersFromWrapping(ModuleOp module) {
  module.walk([](scf::ForOp loop) {
    if (mayWrap(loop))
      countTrips(loop);
  });
}

} // namespace pleat
