// Integer division, which traps on a zero and on overflow.

#include "Checks/Checker.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace pleat::checks {
namespace {

bool mayBe(Checker &checker, Value integer, const Number &number) {
  if (APInt constant; matchPattern(integer, m_ConstantInt(&constant)))
    return Number(constant) == number;
  if (bitsOf(integer.getType()) > 64)
    return true;
  Polynomial distance = checker.known.exact(integer) - number;
  return !checker.proves({distance - 1}) && !checker.proves({-1 - distance});
}

/// Only the least number is its own negative, apart from zero.
Value isNotLeast(FoldingBuilder &b, Value value) {
  Value negative = SubIOp::create(b, b.integer(value.getType(), 0), value);
  return b.is(AndIOp::create(b, value, negative), IntTest::sge, 0);
}

} // namespace

void checkDivision(Checker &checker) {
  using enum CmpIPredicate;
  Operation *op = checker.op;
  FoldingBuilder &b = checker.b;
  bool isSigned = isa<DivSIOp, CeilDivSIOp, FloorDivSIOp, RemSIOp>(op);
  if (!mayTrap(op) || isa<TensorType>(op->getResult(0).getType()))
    return;
  Value left = op->getOperand(0), right = op->getOperand(1);
  OpOperand &divisor = op->getOpOperand(1);
  unsigned bits = bitsOf(right.getType());
  bool isWord = bits <= 64 && !isa<VectorType>(right.getType());
  auto byZero = [] { return "divides by zero"; };
  if (isa<math::IPowIOp>(op)) {
    if (mayBe(checker, left, Number(0)) &&
        (bits > 64 || !checker.proves({checker.known.exact(right)})))
      checker.protect(divisor, OrIOp::create(b, b.is(left, ne, 0), b.is(right, sge, 0)), 1, byZero);
    return;
  }
  if (findOriginalName(op).starts_with("affine.") && isWord) {
    checker.require({checker.known.exact(right) - 1},
                    [] { return "divides by a number that is not positive"; });
    return;
  }
  if (mayBe(checker, right, Number(0))) {
    // Known to be natural, it is tested as an inequality: that can leave its loops, and is a fact.
    Polynomial value = isWord ? checker.known.exact(right) : -1;
    if (checker.proves({value}) &&
        (!checker.isInFormula() || checker.known.depthOf(value) < checker.known.levels.size()))
      checker.require({value - 1}, byZero);
    else
      checker.protect(divisor, b.is(right, ne, 0), 1, byZero);
  }
  unsigned narrowest = getElementTypeOrSelf(left).isIndex() ? checker.options.indexBits : bits;
  if (!isSigned || !mayBe(checker, right, Number(-1)) ||
      !(mayBe(checker, left, Interval::ofSigned(bits).low) ||
        mayBe(checker, left, Interval::ofSigned(narrowest).low)))
    return;
  Value isSafe = b.is(right, ne, -1);
  if (!isa<RemSIOp>(op))
    return checker.protect(divisor, OrIOp::create(b, isSafe, isNotLeast(b, left)), 1,
                           [] { return "overflows"; });
  // The remainder by -1 is 0, as is that by 1. One bit has no other divisor.
  if (bits == 1)
    op->setOperand(0, b.integer(left.getType(), 0));
  else
    divisor.set(SelectOp::create(b, isSafe, divisor.get(), b.integer(right.getType(), 1)));
}

} // namespace pleat::checks
