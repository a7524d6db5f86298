// exp and the functions built on it. All write x = n log(2) + r with a whole n and |r| about at
// most log(2) / 2, so that e^x = 2^n e^r, and take a polynomial in r. exp, tanh and erf have no
// branch: masked attention scores and saturated activations are ordinary inputs.

#include "Math/Coefficients.h"
#include "Math/Functions.h"

#include <cmath>
#include <numbers>

namespace pleat::formula {
namespace {

template <typename Number>
struct ReducedPower {
  Whole n;
  Number r;
};

/// The first piece of log(2) is short, so its multiple and the difference from x are exact.
template <typename Number>
ReducedPower<Number> reduce(Wide x, int offset) {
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

/// It is far past the last denormal, because some CPUs are slow at products that only just
/// underflow.
double leastExponent(Real x) { return x->pick(-150.0, -1000.0); }

/// Limits x to where e^x goes from zero to infinity.
Real clampToRange(Real x) { return clamp(x, leastExponent(x), x->pick(90.0, 711.0)); }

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

/// 2^extra e^x for any `x`.
template <typename Number>
Real scaledExp(Real x, int extra) {
  auto [n, r] = reduce<Number>(clampToRange(x), twoBiases(x) + extra);
  return timesPowerOfTwo(rounded(expNearZero(r)), n);
}

/// The factors 2^-extra e^r and 2^(n + extra) of e^x, which must both be normal numbers.
std::pair<Real, Real> factorsOfExp(Real x, int extra) {
  auto [n, r] = reduce<Real>(x, x->bias() + extra);
  double scale = twoTo(-extra);
  auto terms = llvm::map_to_vector(x->variantOf(kExp),
                                   [&](Constant each) { return Constant{each.high * scale}; });
  return {mulAdd(r, polynomial(terms, r), scale), n.powerOfTwo(extra)};
}

/// `usual`, except where `x` is so large that 2^n or 2^-n would leave the normal range. There the
/// function is just 2^extra e^x.
template <typename Number>
Real exceptNearOverflow(Real usual, Real x, llvm::StringRef name, int extra) {
  return rarely(x > x->pick(kNormalExpF32, kNormalExpF64), usual, name, x,
                [&](Operands v) { return scaledExp<Number>(v[0], extra); });
}

/// g - 1, where g = (1 + 2 a) e^(a^2) erfc(a) stays between 1 and 1.3.
Real erfcExcess(Real a) { return a * rational(kErfc, a); }

/// All terms of the quotient would need two words, but only the first of a series in t do.
Wide erfcExcess(Wide a) {
  Wide t = a / (a + 4);
  return t * polynomial(kErfcWide, mulAdd(t, 2, -1));
}

/// erf(c + d) = erf(c) + erf'(c) d S, where c is the nearest multiple of 1/128. S is the mean of
/// e^(-2 c z - z^2) from z = 0 to d, here as its series in t = c d and d^2, up to order five.
Real erfFromTable(Real x) {
  using Terms = std::initializer_list<Constant>;
  constexpr int kSteps = 128;
  constexpr int kEntries = 8 * kSteps;
  Real a = atMost(abs(x), 6);
  Whole n = Whole::nearest(a, kSteps, 0);
  Real d = mulAdd(n.value(), -1.0 / kSteps, a);
  // The mask also keeps a NaN inside the table.
  Int index = n.lowBits() & (kEntries - 1);
  Real value = lookUp("erf", index, kEntries, [](int i) { return std::erf(1.0L * i / kSteps); });
  Real slope = lookUp("erf.slope", index, kEntries, [](int i) {
    return 2 * std::numbers::inv_sqrtpi_v<long double> * std::exp(-1.0L * i * i / kSteps / kSteps);
  });
  Real t = (a - d) * d;
  Real square = d * d;
  Real inT = polynomial(Terms{{-1}, {2.0 / 3}, {-1.0 / 3}, {2.0 / 15}, {-2.0 / 45}}, t);
  Real inSquare = mulAdd(square, polynomial(Terms{{1.0 / 10}, {-1.0 / 6}}, t),
                         polynomial(Terms{{-1.0 / 3}, {1.0 / 2}, {-2.0 / 5}, {2.0 / 9}}, t));
  Real mean = mulAdd(d, mulAdd(t, inT, square * inSquare), d);
  return addSign(mulAdd(slope, mean, value), x);
}

/// Reduces -a^2. The square must not be rounded, since its error is multiplied by its size.
template <typename Number>
ReducedPower<Number> reduceNegatedSquare(Real a, int offset) {
  if constexpr (!kIsWide<Number>) {
    if (a->instructions.hasFMA) {
      Whole n = Whole::nearest(a * a, -kLog2E.high, offset);
      Real multiple = n.value();
      llvm::ArrayRef<Constant> ln2 = a->variantOf(kLn2Pieces);
      return {n, mulAdd(multiple, -ln2[1].high, mulAdd(a, -a, multiple * -ln2[0].high))};
    }
  }
  return reduce<Number>(twoProduct(a, -a), offset);
}

} // namespace

Real expUpTo(Real x, double limit) {
  auto [series, power] =
      factorsOfExp(atLeast(atMost(x, limit), leastExponent(x)), x->pick(92, 512));
  return series * power;
}

/// The addend hides all results that are near to underflow. The product is exact.
Real expPlus(Real x, double addend) {
  auto [series, power] = factorsOfExp(clamp(x, x->pick(-80.0, -700.0), x->pick(89.0, 710.0)), -1);
  return mulAdd(series, power, addend);
}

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
  return scaledExp<Number>(x, 0);
}

template <typename Number>
Real Exponential<Number>::exp2(Real x) {
  x = clamp(x, x->pick(-200.0, -1400.0), x->bias() + 1);
  Whole n = Whole::nearest(x, 1, twoBiases(x));
  Real f = x - n.value();
  if constexpr (kIsWide<Number>)
    return timesPowerOfTwo(rounded(expNearZero(f * constantFor<Wide>(x, kLn2))), n);
  else
    return timesPowerOfTwo(mulAdd(f, polynomial(kExp2, f), 1), n);
}

/// 2^n e^r - 1 = 2^n (e^r - 1) + (2^n - 1), in which nothing cancels when n is zero.
template <typename Number>
Real Exponential<Number>::expm1(Real x) {
  auto [n, r] = reduce<Number>(atLeast(x, -40), x->bias());
  Real power = n.powerOfTwo();
  Real usual = rounded(mulAdd(expm1NearZero(r), Number(power), Number(power) - 1));
  return oddResult<Number>(x, exceptNearOverflow<Number>(usual, x, "expm1", 0));
}

/// sinh(n log(2) + r) = u cosh(r) + v sinh(r), with u, v = (2^n -+ 2^-n) / 2.
template <typename Number>
Real Exponential<Number>::sinh(Real x) {
  Real a = abs(x);
  auto [n, r] = reduce<Number>(a, x->bias() - 1);
  Real up = n.powerOfTwo(-1);
  Real down = fromBits(x->bitsOf(0.25) + x->bitsOf(1) - bitsOf(up));
  Number u = addSmaller(Number(up), -down);
  Number v = addSmaller(Number(up), down);
  Number square = r * r;
  Number even = mulAdd(u * square, polynomial(kCosh, square), u);
  Real usual = rounded(mulAdd(v, oddSeries(kSinh, r, square), even));
  return oddResult<Number>(x, exceptNearOverflow<Number>(usual, a, "halfexp", -1));
}

/// cosh(x) = h + 1 / (4 h) with h = e^|x| / 2.
template <typename Number>
Real Exponential<Number>::cosh(Real x) {
  Real a = abs(x);
  auto [n, r] = reduce<Number>(a, x->bias() - 1);
  Number h = scaled(normalized(expNearZero(r)), n.powerOfTwo(-1));
  return exceptNearOverflow<Number>(rounded(addSmaller(h, 0.25 / h)), a, "halfexp", -1);
}

/// Here x = n log(2) / 2 + r, so that tanh(n log(2) / 2) = a / b with a, b = 2^n -+ 1. The addition
/// theorem then gives (a + b t) / (b + a t) with t = tanh(r). At the limit, a and b are equal.
/// One word of log(2) is enough, since the curve flattens faster than n grows.
template <typename Number>
Real Exponential<Number>::tanh(Real x) {
  double limit = x->pick(10.0, 40.0);
  Real within = clamp(x, -limit, limit);
  Whole n = Whole::nearest(within, 2 * kLog2E.high, x->bias());
  Number r = mulAdd(Number(n.value()), constantFor<Number>(x, kLn2, -0.5), Number(within));
  Number t = oddSeries(kTanh, r);
  Number power = n.powerOfTwo();
  Number a = power - 1;
  Number b = power + 1;
  return oddResult<Number>(x, rounded(mulAdd(b, t, a) / mulAdd(a, t, b)));
}

/// erf(x) = u / sqrt(1 + u^2), where u is odd and grows like e^(x^2 / 2). An error in u is damped
/// by 1 + u^2, so one polynomial serves the whole range. At the limit, u is so large that this
/// is 1.
template <typename Number>
Real Exponential<Number>::erf(Real x) {
  if (!kIsWide<Number> && !x->isF32() && x->instructions.hasGather)
    return erfFromTable(x);
  double limit = x->pick(4.25, kIsWide<Number> ? 6.0 : 6.25);
  Number within = clamp(x, -limit, limit);
  Number slope = polynomial(kErf, within * within);
  Number u = mulAdd(within, slope, within);
  Real result = rounded(u / sqrt(mulAdd(u, u, Number(1))));
  return kIsWide<Number> ? select(abs(x) < twoTo(-100), mulAdd(x, leading(slope), x), result)
                         : result;
}

/// For a >= 0, erfc(a) = e^(-a^2) g / (1 + 2 a). It is worked scaled up, so that only the last
/// product can round to a denormal.
template <typename Number>
Real Exponential<Number>::erfc(Real x) {
  int scale = x->pick(64, 128);
  Real a = atMost(abs(x), x->pick(10.1, 27.3));
  auto [n, r] = reduceNegatedSquare<Number>(a, x->bias() + scale);
  Number base = Number(n.powerOfTwo(scale)) / mulAdd(Number(a), Number(2), Number(1));
  // Both e^r and g are near 1, so their product loses least if the 1 is added last.
  Number gauss = expm1NearZero(r);
  Number rest = mulAdd(erfcExcess(Number(a)), gauss + 1, gauss);
  Real tail = rounded(mulAdd(rest, base, base)) * twoTo(-scale);
  return select(signBit(x), 2 - tail, tail);
}

template struct Exponential<Real>;
template struct Exponential<Wide>;

} // namespace pleat::formula
