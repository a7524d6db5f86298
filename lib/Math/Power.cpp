// Powers and roots.
//
// x^y = e^(y log(x)). An absolute error in the exponent is a relative one in the result, and the
// exponent reaches 745, so even the default bound needs it in double words.

#include "Math/Coefficients.h"
#include "Math/Functions.h"

namespace pleat::formula {
namespace {

/// a^y for any `a` >= 0, but not for a^0 or 1^NaN, which are 1 by convention.
Real powerOfMagnitude(Real a, Wide y, bool precise) {
  // Beyond this size, the power of any base but 1 is out of range.
  double limit = twoTo(a->pick(40, 70));
  Real power = expOfWide(Wide(clamp(y.high, -limit, limit), y.low) * wideLogOfAny(a, precise));
  Real atEnd = select((a == 0) ^ (y.high < 0), Real(0), Real(kInfinity));
  power = select((a == 0) | (a == kInfinity), atEnd, power);
  return select(isNaN(a) | isNaN(y.high), Real(kNaN), power);
}

Real powerOfAny(Real x, Real y, bool precise) {
  Real power = powerOfMagnitude(abs(x), y, precise);
  Mask whole = roundEven(y) == y;
  Mask odd = whole & (roundEven(0.5 * y) != 0.5 * y);
  power = select(odd, copySign(power, x), power);
  power = select((x < 0) & (x > -kInfinity) & !whole, Real(kNaN), power);
  return select((y == 0) | (x == 1), Real(1), power);
}

/// An encoding is roughly a logarithm, so a third of it, negated, gives y = a^(-1/3) to 3.5%.
/// With e = 1 - a y^3, the cube root is exactly a y^2 (1 - e)^(-2/3).
template <typename Number>
Real cubeRootOfNormal(Real a) {
  int half = a->width() / 2;
  Int third = (bitsOf(a) >> half) * ((int64_t{1} << half) / 3);
  Real y = fromBits(a->template pick<int64_t>(0x54a20000, 0x553ef00000000000) - third);
  Number root = (Number(y) * y) * a;
  Number e = mulAdd(-root, Number(y), Number(1));
  return rounded(mulAdd(root * e, polynomial(kCbrt, e), root));
}

} // namespace

template <typename Number>
Real Power<Number>::pow(Real x, Real y) {
  Wide exponent = y * wideLog(x, kIsWide<Number>);
  Mask rare = outside(x, x->leastNormal(), kInfinity) |
              outside(abs(exponent.high), 0, x->pick(kNormalExpF32, kNormalExpF64));
  // Without a fused multiply-add, splitting an enormous y overflows even if log(x) is zero.
  if (!x->instructions.hasFMA)
    rare = rare | (abs(y) > twoTo(100));
  return rarely(rare, normalExpOfWide(exponent), "pow", {x, y},
                [](Operands v) { return powerOfAny(v[0], v[1], kIsWide<Number>); });
}

template <typename Number>
Real Power<Number>::magnitudeToWhole(Real x, Wide n) {
  return select(n.high == 0, Real(1), powerOfMagnitude(abs(x), n, kIsWide<Number>));
}

template <typename Number>
std::optional<Real> Power<Number>::toSimpleConstant(Real x, double n) {
  if (n == 0)
    return constant(*x.site, 1);
  if (n == 1)
    return x;
  if (n == -1)
    return 1 / x;
  if (n == 2)
    return x * x;
  // Unlike the roots, pow gives -0 and -inf the results of +0 and +inf.
  auto radicand = [&] { return select(x == -kInfinity, Real(kInfinity), x + 0.0); };
  if (n == 0.5)
    return sqrt(radicand());
  if (n == -0.5)
    return rsqrt(radicand());
  if (kIsWide<Number>)
    return std::nullopt;
  if (n == 3)
    return x * x * x;
  if (n == 4 || n == -2) {
    Real root = n == 4 ? x * x : 1 / x;
    return root * root;
  }
  return std::nullopt;
}

template <typename Number>
Real Power<Number>::cbrt(Real x) {
  Real a = abs(x);
  // Double words need room below and above the normal range as well.
  double least = kIsWide<Number> ? twoTo(-900) : a->leastNormal();
  double end = kIsWide<Number> ? twoTo(900) : kInfinity;
  Real root =
      rarely(outside(a, least, end), cubeRootOfNormal<Number>(a), "cbrt", a, [](Operands v) {
        Mask small = v[0] < 1;
        Real within = v[0] * select(small, Real(twoTo(120)), Real(twoTo(-120)));
        Real scaledRoot =
            cubeRootOfNormal<Number>(within) * select(small, Real(twoTo(-40)), Real(twoTo(40)));
        return select((v[0] > 0) & (v[0] < kInfinity), scaledRoot, v[0]);
      });
  return addSign(root, x);
}

template <typename Number>
Real Power<Number>::rsqrt(Real x) {
  Real plain = 1 / sqrt(x);
  if (!kIsWide<Number>)
    return plain;
  Real scale = select(x < 1, Real(twoTo(60)), Real(twoTo(-60)));
  Real closer = rounded(1 / sqrt(Wide(x * (scale * scale)))) * scale;
  return select((x > 0) & (x < kInfinity), closer, plain);
}

template struct Power<Real>;
template struct Power<Wide>;

} // namespace pleat::formula
