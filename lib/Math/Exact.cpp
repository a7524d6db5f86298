// The functions whose results are exact or rounded once.

#include "Math/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::formula {
namespace {

/// Rounds `nearest + error` to odd: if it is inexact, to the neighbour whose last bit is set. A
/// second rounding, to two or more bits fewer, then gives what a single rounding would have.
/// `error` may be of another format.
Real roundToOdd(Real nearest, Real error) {
  const MathSite *e = nearest.site;
  Mask above{e, (error > 0).value};
  Mask below{e, (error < 0).value};
  Int bits = bitsOf(nearest);
  Real towardZero = select(below ^ signBit(nearest), fromBits(bits - 1), nearest);
  return select(above | below, fromBits(bitsOf(towardZero) | 1), nearest);
}

Real sumRoundedToOdd(Real a, Real b) {
  Wide sum = twoSum(a, b);
  return roundToOdd(sum.high, sum.low.value_or(0));
}

Real extend(Real x, const MathSite &wider) {
  return {wider, arith::ExtFOp::create(x->builder, x->loc, wider.type, x.value)};
}

/// The product of two f32 is exact in f64, and cannot overflow there.
Value fusedMulAddThroughF64(Real a, Real b, Real c, Type result) {
  OpBuilder &builder = a->builder;
  MathSite f64 = a->withType(withElement(a->type, builder.getF64Type()));
  Real product = extend(a, f64) * extend(b, f64);
  Real sum = sumRoundedToOdd(product, extend(c, f64));
  Real nearest(*a.site, arith::TruncFOp::create(builder, a->loc, a->type, sum.value));
  if (result.isF32())
    return nearest.value;
  Real odd = roundToOdd(nearest, sum - extend(nearest, f64));
  return arith::TruncFOp::create(builder, a->loc, withElement(a->type, result), odd.value);
}

/// Boldo and Melquiond's emulation, which holds while nothing overflows or underflows. The rest is
/// left to the C library, as math.fma.
Real fusedMulAddInF64(Real a, Real b, Real c) {
  Wide product = twoProduct(a, b);
  Wide sum = twoSum(c, product.high);
  Real rest = sumRoundedToOdd(sum.low.value_or(0), product.low.value_or(0));
  Mask underflows = (abs(product.high) < twoTo(-900)) & (a != 0) & (b != 0);
  Mask rare = underflows | outside(abs(rest) + abs(sum.high), 0, twoTo(1000));
  Real usual = select(rest == 0, sum.high, sum.high + rest);
  return rarely(rare, usual, "fma", {a, b, c}, [](Operands v) {
    return Real(*v[0].site,
                math::FmaOp::create(v[0]->builder, v[0]->loc, v[0].value, v[1].value, v[2].value));
  });
}

} // namespace

Real floor(Real x) {
  Real nearest = roundEven(x);
  return select(nearest > x, nearest - 1, nearest);
}

Real ceil(Real x) { return -floor(-x); }

Real trunc(Real x) { return copySign(floor(abs(x)), x); }

Real round(Real x) {
  Real size = abs(x);
  Real nearest = roundEven(size);
  return copySign(select(size - nearest == 0.5, nearest + 1, nearest), x);
}

Value fusedMulAdd(Real a, Real b, Real c, Type result) {
  return result.isF64() ? fusedMulAddInF64(a, b, c).value : fusedMulAddThroughF64(a, b, c, result);
}

Value integerPower(OpBuilder &builder, Location loc, Value base, Value exponent) {
  Type type = base.getType();
  Type element = getElementTypeOrSelf(type);
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  auto number = [&](int64_t value) {
    APInt bits = APInt(64, value, /*isSigned=*/true).sextOrTrunc(width);
    return splat(builder, loc, type, builder.getIntegerAttr(element, bits));
  };
  auto compare = [&](arith::CmpIPredicate predicate, Value a, Value b) -> Value {
    return arith::CmpIOp::create(builder, loc, predicate, a, b);
  };
  Value zero = number(0);
  Value one = number(1);
  if (width == 1)
    return arith::SelectOp::create(builder, loc, exponent, base, one);

  // Square and multiply, while some lane has bits of its exponent left.
  Value size = math::AbsIOp::create(builder, loc, exponent);
  auto loop = scf::WhileOp::create(
      builder, loc, TypeRange{type, type, type}, ValueRange{one, base, size},
      [&](OpBuilder &b, Location, ValueRange state) {
        Value more = anyLane(b, loc, compare(arith::CmpIPredicate::ne, state[2], zero));
        scf::ConditionOp::create(b, loc, more, state);
      },
      [&](OpBuilder &b, Location, ValueRange state) {
        Value bit = arith::AndIOp::create(b, loc, state[2], one);
        Value factor = arith::SelectOp::create(b, loc, compare(arith::CmpIPredicate::ne, bit, zero),
                                               state[1], one);
        scf::YieldOp::create(b, loc,
                             ValueRange{arith::MulIOp::create(b, loc, state[0], factor),
                                        arith::MulIOp::create(b, loc, state[1], state[1]),
                                        arith::ShRUIOp::create(b, loc, state[2], one)});
      });

  // A negative power is a fraction, which truncates to zero, unless the base is 1 or -1.
  Value isFraction = arith::AndIOp::create(
      builder, loc, compare(arith::CmpIPredicate::slt, exponent, zero),
      compare(arith::CmpIPredicate::ne, math::AbsIOp::create(builder, loc, base), one));
  return arith::SelectOp::create(builder, loc, isFraction, zero, loop.getResult(0));
}

} // namespace pleat::formula
