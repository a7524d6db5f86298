// exp and the functions built on it. All write x = n log(2) + r with a whole n and |r| about at
// most log(2) / 2, so that e^x = 2^n e^r, and take a polynomial in r. None has a branch: masked
// attention scores and saturated activations are ordinary inputs.

#include "Math/Coefficients.h"
#include "Math/Functions.h"

namespace pleat::formula {
namespace {

/// Beyond 2^64, a sum with 1 or with the reciprocal is the same as the number itself.
constexpr int kDominantExponent = 64;

template <typename Number>
struct Reduced {
  Whole n;
  Number r;
};

/// The first piece of log(2) is short, so its multiple and the difference from x are exact.
template <typename Number>
Reduced<Number> reduce(Wide x, int offset) {
  Whole n = Whole::nearest(x.high, kLog2E.high, offset);
  Real multiple = n.value();
  llvm::ArrayRef<Constant> ln2 = x->variantOf(kLn2Pieces);
  Real near = mulAdd(multiple, -ln2[0].high, x.high);
  if (x.low)
    return {n, addSmaller(Number(near), mulAdd(multiple, -ln2[1].high, *x.low))};
  if constexpr (kIsWide<Number>)
    return {n, addSmaller(Wide(near), multiple * -ln2[1].high)};
  else
    return {n, mulAdd(multiple, -ln2[1].high, near)};
}

/// Limits x to where e^x goes from zero to infinity.
Real clampToRange(Real x) { return clamp(x, x->pick(-104.5, -746.0), x->pick(89.0, 710.0)); }

/// Limits |x| to just past where e^x / 2 overflows.
Real clampToHalfRange(Real size) { return atMost(size, size->pick(89.5, 710.5)); }

Real expm1NearZero(Real r) { return mulAdd(r * r, polynomial(kExpm1, r), r); }

Wide expm1NearZero(Wide r) {
  Wide square = r * r;
  Real cubic = (square.high * r.high) * polynomial(kExpm1Wide, r.high);
  return addSmaller(r, addSmaller(scaled(square, 0.5), cubic));
}

Real expNearZero(Real r) { return mulAdd(r, polynomial(kExp, r), 1); }

/// Only 1 + r needs both words: the rest is below 0.07.
Wide expNearZero(Wide r) {
  Real rest = mulAdd(r.high, polynomial(kExpm1Wide, r.high), 0.5);
  Real low = r.low ? mulAdd(*r.low, r.high, *r.low) : Real(0);
  Wide linear = addSmaller(Wide(1), r.high);
  return {linear.high, mulAdd(r.high * r.high, rest, linear.low.value_or(0) + low)};
}

/// The offset that `timesPowerOfTwo` needs in its exponent.
int twoBiases(Real x) { return 2 * x->bias(); }

/// y * 2^n. The power may be out of range itself, so it is applied in two halves; only the second
/// product can round, to a denormal or to infinity.
Real timesPowerOfTwo(Real y, Whole n) {
  int shift = y->fractionBits();
  Int half = (n.lowBits() >> 1) << shift;
  return (y * fromBits(half)) * fromBits((n.lowBits() << shift) - half);
}

/// 2^n e^r - 1 = 2^n (e^r - 1) + (2^n - 1), in which nothing cancels when n is zero.
template <typename Number>
Number expm1Of(Whole n, Number r) {
  Real power = n.powerOfTwo();
  return mulAdd(expm1NearZero(r), Number(power), Number(power) - 1);
}

/// e^|x| / 2 + sign * e^-|x| / 2. With u, v = (2^n +- sign * 2^-n) / 2, it is u cosh(r) + v
/// sinh(r).
template <typename Number>
Real hyperbolic(Real x, double sign) {
  auto [n, r] = reduce<Number>(clampToHalfRange(abs(x)), x->bias() - 1);
  Whole modest = n.atMost(kDominantExponent);
  Real up = modest.powerOfTwo(-1);
  Real down = fromBits(x->bitsOf(0.25 * sign) + x->bitsOf(1) - bitsOf(up));
  Number u = addSmaller(Number(up), down);
  Number v = addSmaller(Number(up), -down);
  Number square = r * r;
  Number coshMinusOne = square * polynomial(kCosh, square);
  Number sum = u + mulAdd(v, oddSeries(kSinh, r, square), u * coshMinusOne);
  return rounded(sum) * n.powerOfTwoOver(modest);
}

} // namespace

Real expOfWide(Wide x) {
  Real high = clampToRange(x.high);
  Wide within = x.low ? Wide(high, select(high == x.high, *x.low, Real(0))) : Wide(high);
  auto [n, r] = reduce<Wide>(within, twoBiases(high));
  return timesPowerOfTwo(rounded(expNearZero(r)), n);
}

Real normalExpOfWide(Wide x) {
  auto [n, r] = reduce<Wide>(x, x->bias());
  return rounded(expNearZero(r)) * n.powerOfTwo();
}

template <typename Number>
Real Exponential<Number>::exp(Real x) {
  auto [n, r] = reduce<Number>(clampToRange(x), twoBiases(x));
  return timesPowerOfTwo(rounded(expNearZero(r)), n);
}

template <typename Number>
Real Exponential<Number>::exp2(Real x) {
  x = clamp(x, x->pick(-151.0, -1076.0), x->bias() + 1);
  Whole n = Whole::nearest(x, 1, twoBiases(x));
  Real f = x - n.value();
  if constexpr (kIsWide<Number>)
    return timesPowerOfTwo(rounded(expNearZero(f * constantFor<Wide>(x, kLn2))), n);
  else
    return timesPowerOfTwo(mulAdd(f, polynomial(kExp2, f), 1), n);
}

template <typename Number>
Real Exponential<Number>::expm1(Real x) {
  auto [n, r] = reduce<Number>(clamp(x, -40, x->pick(89.0, 710.0)), x->bias());
  Whole modest = n.atMost(kDominantExponent);
  return oddResult<Number>(x, rounded(expm1Of(modest, r)) * n.powerOfTwoOver(modest));
}

template <typename Number>
Real Exponential<Number>::sinh(Real x) {
  return oddResult<Number>(x, hyperbolic<Number>(x, -1));
}

template <typename Number>
Real Exponential<Number>::cosh(Real x) {
  return hyperbolic<Number>(x, 1);
}

/// tanh(x) = q / (q + 2) with q = e^2x - 1. At the limit, q + 2 rounds to q.
template <typename Number>
Real Exponential<Number>::tanh(Real x) {
  Real size = atMost(abs(x), x->pick(10.0, 20.0));
  auto [n, r] = reduce<Number>(size + size, x->bias());
  Number q = expm1Of(n, r);
  return oddResult<Number>(x, rounded(q / (q + 2)));
}

/// erf(x) = 1 - e^-y with y = -log(erfc(x)), which is nearly a parabola. An error in y is damped by
/// a factor erfc(x), so one polynomial serves the whole range.
template <typename Number>
Real Exponential<Number>::erf(Real x) {
  Real size = atMost(abs(x), x->pick(4.0, 6.0));
  Number slope = polynomial(kErf, Number(size));
  auto [n, r] = reduce<Number>(-mulAdd(Number(size), slope, Number(size)), x->bias());
  Real result = rounded(expm1Of(n, r));
  if (kIsWide<Number>)
    result = select(size < twoTo(-100), mulAdd(size, leading(slope), size), result);
  return copySign(result, x);
}

/// For a >= 0, erfc(a) = e^(-a^2) g / (1 + 2 a), where g stays between 1 and 1.3 and is smooth in
/// t = a / (a + pole). The square must be exact, since its error is multiplied by its size.
template <typename Number>
Real Exponential<Number>::erfc(Real x) {
  Real a = atMost(abs(x), x->pick(10.1, 27.3));
  Number t = Number(a) / (Number(a) + x->pick(2.0, 4.0));
  Number excess = t * polynomial(kErfc, mulAdd(t, Number(2), Number(-1)));
  auto [n, r] = reduce<Number>(twoProduct(a, -a), twoBiases(x));
  // Both e^r and g are near 1, so their product loses least if the 1 is added last.
  Number gauss = expm1NearZero(r);
  Number product = 1 + (excess + mulAdd(gauss, excess, gauss));
  Real tail = timesPowerOfTwo(rounded(product / (Number(a + a) + 1)), n);
  return select(x < 0, 2 - tail, tail);
}

template struct Exponential<Real>;
template struct Exponential<Wide>;

} // namespace pleat::formula
