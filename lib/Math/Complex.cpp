#include "Math/Complex.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSwitch.h"

#include <numbers>

using namespace mlir;

namespace pleat::formula {
namespace {

template <typename Op, typename... Others>
Real call(Real x, Others... others) {
  return {*x.site, Op::create(x->builder, x->loc, x.value, others.value...)};
}

const llvm::fltSemantics &formatOf(Real x) { return cast<FloatType>(x->type).getFloatSemantics(); }

int precisionOf(Real x) { return static_cast<int>(APFloat::semanticsPrecision(formatOf(x))); }

/// A constant that may lie beyond the range of a double.
Real powerOfTwoLike(Real x, int exponent) {
  APFloat power = scalbn(APFloat::getOne(formatOf(x)), exponent, APFloat::rmNearestTiesToEven);
  return {*x.site, splat(x->builder, x->loc, x->type, FloatAttr::get(x->type, power))};
}

Mask isInfinite(Real x) { return abs(x) == kInfinity; }
Mask isFinite(Real x) { return abs(x) < kInfinity; }
Mask isInfinite(Complex z) { return isInfinite(z.re) | isInfinite(z.im); }
Mask isFinite(Complex z) { return isFinite(z.re) & isFinite(z.im); }
Mask isZero(Complex z) { return (z.re == 0) & (z.im == 0); }

Complex choose(Mask condition, Complex yes, Complex no) {
  return {select(condition, yes.re, no.re), select(condition, yes.im, no.im)};
}

Complex operator*(Complex z, Real factor) { return {z.re * factor, z.im * factor}; }
Complex operator/(Complex z, Real divisor) { return {z.re / divisor, z.im / divisor}; }

/// The size of the larger part, and the ratio of the other to it.
std::pair<Real, Real> compareParts(Complex z) {
  Real x = abs(z.re), y = abs(z.im);
  Mask isSteep = x < y;
  Real large = select(isSteep, y, x), small = select(isSteep, x, y);
  return {large, select(small == 0, 0, small / large)};
}

/// A power of four that takes `z` away from overflow and from the denormals.
Real findSafeScale(Complex z) {
  const llvm::fltSemantics &format = formatOf(z.re);
  int precision = precisionOf(z.re);
  Real size = abs(z.re) + abs(z.im);
  Mask isHuge = size > powerOfTwoLike(size, APFloat::semanticsMaxExponent(format) - 1);
  Mask isTiny = size < powerOfTwoLike(size, APFloat::semanticsMinExponent(format) + precision);
  return select(isHuge, 0.25, select(isTiny, powerOfTwoLike(size, 2 * precision), 1));
}

Real logOfMagnitude(Complex z) {
  auto [large, ratio] = compareParts(z);
  Real finite = call<math::LogOp>(large);
  finite = finite + 0.5 * call<math::Log1pOp>(ratio * ratio);
  return select(isInfinite(z), kInfinity, finite);
}

/// `factor * growth`, where `growth` is `root * root * share` and may have overflowed by itself.
Real timesLarge(Real factor, Real growth, Real root, Real share) {
  Real product = select(isInfinite(growth), root * share * factor * root, factor * growth);
  return select(factor == 0, factor * share, product);
}

Complex cis(Real phase) { return {call<math::CosOp>(phase), call<math::SinOp>(phase)}; }

Complex exp(Complex z) {
  Real growth = call<math::ExpOp>(z.re);
  Real root = call<math::ExpOp>(z.re * 0.5);
  Complex turn = cis(z.im);
  Complex result{timesLarge(turn.re, growth, root, 1), timesLarge(turn.im, growth, root, 1)};
  Complex limit = choose(z.re < 0, {0, 0}, {kInfinity, kNaN});
  return choose(isInfinite(z.re) & !isFinite(z.im), limit, result);
}

Complex expm1(Complex z) {
  Complex power = exp(z);
  Real half = call<math::SinOp>(z.im * 0.5);
  Real versine = 2 * half * half;
  Real near = call<math::ExpM1Op>(z.re);
  near = near * (1 - versine) - versine;
  return {select(abs(z.re) < 1, near, power.re - 1), power.im};
}

Complex log(Complex z) { return {logOfMagnitude(z), angle(z)}; }

Complex log1p(Complex z) {
  Complex far = log({z.re + 1, z.im});
  Real near = 0.5 * call<math::Log1pOp>(z.re * (z.re + 2) + z.im * z.im);
  return {select(abs(z.re) + abs(z.im) < 0.5, near, far.re), far.im};
}

Complex squareRoot(Complex z) {
  Real scale = findSafeScale(z);
  Complex safe = z * scale;
  Real large = sqrt((magnitude(safe) + abs(safe.re)) * 0.5);
  large = large / sqrt(scale);
  Real small = select(isZero(z), 0, abs(z.im) / (large * 2));
  Mask isLeft = z.re < 0;
  Complex root{select(isLeft, small, large), copySign(select(isLeft, large, small), z.im)};
  return choose(isInfinite(z.im), {kInfinity, z.im}, root);
}

Complex conjugate(Complex z) { return {z.re, -z.im}; }
Complex negate(Complex z) { return {-z.re, -z.im}; }

Complex reciprocalRoot(Complex z) {
  Complex root = conjugate(squareRoot(z));
  Real size = magnitude(root);
  Complex result = choose(isZero(z), {kInfinity, kNaN}, root / size / size);
  return choose(isInfinite(z), {0, copySign(0, root.im)}, result);
}

Complex sign(Complex z) {
  Complex safe = z * findSafeScale(z);
  return choose(isZero(z), z, safe / magnitude(safe));
}

/// `first * cosh(x)` and `second * sinh(x)`.
Complex timesHyperbolic(Real first, Real second, Real x) {
  Real root = call<math::ExpOp>(abs(x) * 0.5);
  Real even = timesLarge(first, call<math::CoshOp>(x), root, 0.5);
  Real odd = timesLarge(second, call<math::SinhOp>(x), root, copySign(0.5, x));
  return {even, select((x == 0) & isNaN(second), x, odd)};
}

Complex sin(Complex z) {
  Complex turn = cis(z.re);
  Complex result = timesHyperbolic(turn.im, turn.re, z.im);
  return {result.re, select(isInfinite(z.im) & isNaN(turn.re), z.im, result.im)};
}

Complex cos(Complex z) {
  Complex turn = cis(z.re);
  Complex result = timesHyperbolic(turn.re, -turn.im, z.im);
  return {select(isInfinite(z.im) & isNaN(turn.re), kInfinity, result.re), result.im};
}

/// Kahan's formula, in which nothing cancels.
Complex tanh(Complex z) {
  Real tangent = call<math::TanOp>(z.im);
  Real secantSquared = tangent * tangent + 1;
  Real sinh = call<math::SinhOp>(z.re);
  Real square = sinh * sinh;
  Complex near{sqrt(square + 1) * sinh * secantSquared, tangent};
  near = near / (secantSquared * square + 1);
  Real decay = call<math::ExpOp>(-abs(z.re));
  Complex far{copySign(1, z.re), tangent / secantSquared * 4 * decay * decay};
  Mask isFar = abs(z.re) > (precisionOf(z.re) + 2) * std::numbers::ln2 / 2;
  Complex result = choose(isFar & isFinite(z.im), far, near);
  result = choose(isInfinite(z.re) & !isFinite(z.im), {far.re, 0}, result);
  return {select(z.re == 0, z.re, result.re), select(z.im == 0, z.im, result.im)};
}

Complex tan(Complex z) {
  Complex turned = tanh({z.im, z.re});
  return {turned.im, turned.re};
}

} // namespace

Complex operator+(Complex z, Complex w) { return {z.re + w.re, z.im + w.im}; }
Complex operator-(Complex z, Complex w) { return {z.re - w.re, z.im - w.im}; }

Complex operator*(Complex z, Complex w) {
  Reals parts{z.re * w.re, z.im * w.im, z.im * w.re, z.re * w.im};
  return {parts[0] - parts[1], parts[2] + parts[3]};
}

/// Smith's method, on operands that are scaled so that none of its steps overflows.
Complex operator/(Complex z, Complex w) {
  Real above = findSafeScale(z), below = findSafeScale(w);
  Complex top = z * above, bottom = w * below;
  Mask isSteep = abs(bottom.re) < abs(bottom.im);
  top = choose(isSteep, {top.im, -top.re}, top);
  bottom = choose(isSteep, {bottom.im, -bottom.re}, bottom);
  Real ratio = bottom.im / bottom.re;
  Complex quotient{top.re + top.im * ratio, top.im - top.re * ratio};
  quotient = quotient / (bottom.re + bottom.im * ratio);
  quotient = quotient * (below / above);

  // Where that gives no number at all, an infinity or a zero still has a direction.
  auto unit = [](Real x) { return copySign(select(isInfinite(x), 1, 0), x); };
  Mask grows = isInfinite(z) & isFinite(w), shrinks = isFinite(z) & isInfinite(w);
  Complex left = choose(grows, {unit(z.re), unit(z.im)}, z * above);
  Complex right = choose(shrinks, {unit(w.re), unit(w.im)}, w * below);
  Complex limit = left * conjugate(right);
  limit = choose(grows | shrinks, limit * select(grows, kInfinity, 0), quotient);
  limit = choose(isZero(w), z * copySign(kInfinity, w.re), limit);
  return choose(isNaN(quotient.re) & isNaN(quotient.im), limit, quotient);
}

Real magnitude(Complex z) {
  auto [large, ratio] = compareParts(z);
  return select(isInfinite(z), kInfinity, large * sqrt(ratio * ratio + 1));
}

Real angle(Complex z) { return call<math::Atan2Op>(z.im, z.re); }

ComplexFunction complexFunction(StringRef name) {
  return llvm::StringSwitch<ComplexFunction>(name)
      .Case("conj", conjugate)
      .Case("cos", cos)
      .Case("exp", exp)
      .Case("expm1", expm1)
      .Case("log", log)
      .Case("log1p", log1p)
      .Case("neg", negate)
      .Case("rsqrt", reciprocalRoot)
      .Case("sign", sign)
      .Case("sin", sin)
      .Case("sqrt", squareRoot)
      .Case("tan", tan)
      .Case("tanh", tanh)
      .Default(nullptr);
}

/// The dialect defines this as -i log((x + iy) / sqrt(x^2 + y^2)).
Complex complexAtan2(Complex y, Complex x) {
  // Only their ratio counts, and their squares must stay in range.
  Real size = compareParts({compareParts(x).first, compareParts(y).first}).first;
  x = x / size;
  y = y / size;
  Complex left{x.re - y.im, x.im + y.re}, right{x.re + y.im, x.im - y.re};
  Complex turn = left / squareRoot(left * right);
  Complex far{angle(turn), -call<math::LogOp>(magnitude(turn))};
  // Near 0 the rounding of `turn` would swamp the result, which is also i/2 log(right / left).
  Complex product = y * conjugate(x);
  Real leftSquared = (left * conjugate(left)).re;
  Real difference = (x * conjugate(x)).re;
  difference = difference - (y * conjugate(y)).re;
  Complex near{0.5 * angle({difference, 2 * product.re}),
               0.25 * call<math::Log1pOp>(4 * product.im / leftSquared)};
  return choose(abs(far.re) + abs(far.im) < 0.5, near, far);
}

Complex complexPower(Complex z, Complex w) {
  Complex logarithm = log(z);
  auto times = [](Real factor, Real x) { return select(factor == 0, 0, factor * x); };
  Real damping = times(w.im, logarithm.im);
  Real phase = times(w.im, logarithm.re);
  phase = phase + times(w.re, logarithm.im);
  // `pow` keeps its accuracy for a large exponent, where `exp` would magnify the logarithm's error.
  Real size = magnitude(z);
  Real power = call<math::PowFOp>(size, w.re);
  Real damped = call<math::ExpOp>(-damping);
  Real least = powerOfTwoLike(size, APFloat::semanticsMinExponent(formatOf(size)));
  auto isNormal = [&](Real x) { return (x >= least) & (x < kInfinity); };
  Mask isDirect = isNormal(size) & isNormal(power) & isNormal(damped);
  Real growth = times(w.re, logarithm.re) - damping;
  Complex result = exp({select(isDirect, 0, growth), phase});
  result = choose(isDirect, result * power * damped, result);
  result = choose(isZero(z), choose(w.re > 0, {0, 0}, {kNaN, kNaN}), result);
  return choose(isZero(w), {1, 0}, result);
}

Complex complexPower(Complex z, const APInt &exponent) {
  Complex one{constant(*z.re.site, 1), constant(*z.re.site, 0)};
  if (exponent.isZero())
    return one;
  Complex base = exponent.isNegative() ? one / z : z;
  APInt count = exponent.abs();
  Complex power = base;
  for (unsigned bit = count.getActiveBits() - 1; bit-- > 0;) {
    power = power * power;
    if (count[bit])
      power = power * base;
  }
  return power;
}

} // namespace pleat::formula
