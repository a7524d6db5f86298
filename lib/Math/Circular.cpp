// The trigonometric functions and their inverses.
//
// sin, cos and tan write |x| = (n - phase) * period + r, with a whole n and |r| about at most half
// the period, and take an odd series in r. Near a multiple of the period almost all of x cancels,
// so r needs pi to many more bits than the format has.

#include "Math/Coefficients.h"
#include "Math/Functions.h"

namespace pleat::formula {
namespace {

/// Both are in quarter turns, of pi / 2.
struct Period {
  double length;
  double phase = 0;
};

template <typename Number>
struct Reduced {
  /// Only its parity is kept.
  Whole n;
  Number r;
};

template <typename Number>
bool usesShortPieces(Real x) {
  return kIsWide<Number> || !x->instructions.hasFMA;
}

/// The size from which `reduceModest` is not accurate enough.
template <typename Number>
double modestLimit(Real x) {
  return twoTo(x->pick(usesShortPieces<Number>(x) ? 12 : 17, 23));
}

/// Cody and Waite's reduction: subtract the multiple of pi / 2 piece by piece. Each product is
/// exact, because it is fused or the piece is short, and so is each difference that cancels.
template <typename Number>
Reduced<Number> reduceModest(Real x, Period period) {
  // Without fusing, two of the differences round, which is one more than the steep tan can bear.
  if constexpr (!kIsWide<Number>) {
    if (period.length == 1 && !x->instructions.hasFMA) {
      auto [n, r] = reduceModest<Wide>(x, period);
      return {n, rounded(r)};
    }
  }
  double frequency = 1 / (period.length * kHalfPi.high);
  double shift = period.phase / period.length;
  Whole n = shift == 0 ? Whole::nearest(x, frequency, 0)
                       : Whole::nearest(mulAdd(x, frequency, shift), 1, 0);
  Real multiple = shift == 0 ? n.value() : n.value() - shift;
  Number r = x;
  for (Constant piece :
       x->variantOf(usesShortPieces<Number>(x) ? kHalfPiShortPieces : kHalfPiPieces)) {
    double step = -piece.high * period.length;
    if constexpr (kIsWide<Number>)
      r = r + multiple * step;
    else
      r = mulAdd(multiple, step, r);
  }
  return {n, r};
}

/// Payne and Hanek's reduction: multiply by 2 / pi digit by digit, exactly, and keep only the
/// fraction and the parity of the whole part. Products with the first digits of a huge x are even
/// whole numbers and drop out, so no lane has to look up where its digits start.
template <typename Number>
Reduced<Number> reduceHuge(Real x, Period period) {
  // The operand is halved and the digits doubled, because twoProduct must stay clear of overflow.
  Reals start{x * (0.5 / period.length), 0, period.phase / period.length, 0};
  // No fraction is below 2^-62, or 2^-30 in f32, so digits past this size cannot change it.
  auto matters = [](Operands state) { return state[0] > twoTo(state[0]->pick(-64, -128)); };
  Reals end = forEachIn(kTwoOverPiDigits, start, matters, [](Real digit, Operands state) -> Reals {
    Real operand = state[0];
    Real whole = state[1];
    Wide fraction(state[2], state[3]);
    Wide product = twoProduct(operand, digit + digit);
    for (Real term : {product.high, product.low.value_or(0)}) {
      Wide sum = twoSum(fraction.high, term - 2 * roundEven(0.5 * term));
      Real carry = roundEven(sum.high);
      whole = whole + carry;
      fraction = twoSum(sum.high - carry, sum.low.value_or(0) + fraction.low.value_or(0));
    }
    return {operand * twoTo(-operand->fractionBits()), whole, fraction.high,
            fraction.low.value_or(0)};
  });
  Wide r = Wide(end[2], end[3]) * wideConstant(*x.site, kHalfPi, period.length);
  Whole n = Whole::nearest(end[1], 1, 0);
  if constexpr (kIsWide<Number>)
    return {n, r};
  else
    return {n, rounded(r)};
}

/// Applies `finish`, which computes a function from a Reduced, to any `size` >= 0.
template <typename Number, typename Finish>
Real periodic(Real size, Period period, llvm::StringRef name, Finish finish) {
  Real usual = finish(reduceModest<Number>(size, period));
  return rarely(size >= modestLimit<Number>(size), usual, name, size,
                [&](Operands v) { return finish(reduceHuge<Number>(v[0], period)); });
}

/// sin(n pi + r) = (-1)^n sin(r). Rounding errors must not carry it past 1.
template <typename Number>
Real sineOf(Reduced<Number> x) {
  Real sine = clamp(rounded(oddSeries(kSin, x.r)), -1, 1);
  // Nor may they stop short of it at the peak, as they do without a fused multiply-add.
  if (!kIsWide<Number> && !sine->instructions.hasFMA) {
    Real r = leading(x.r);
    Mask peak = abs(abs(r) - kHalfPi.high) < twoTo(-r->fractionBits() / 2 - 1);
    sine = select(peak, copySign(1, r), sine);
  }
  return flipSign(sine, x.n.lowBits() << (sine->width() - 1));
}

/// tan(n pi / 2 + r) is r / w for an even n and -w / r for an odd one, where w = r cot(r). The
/// poles of w are twice as far out as those of tan, so its series is much shorter.
template <typename Number>
Real tangentOf(Reduced<Number> x) {
  Number square = x.r * x.r;
  Number w = mulAdd(square, polynomial(kCot, square), Number(1));
  Mask odd = isOdd(x.n.lowBits());
  return rounded(select(odd, w, x.r) / select(odd, -x.r, w));
}

template <typename Number>
struct Arcsine {
  /// Where |x| > 1/2, and `angle` is acos(|x|) / 2. Elsewhere it is asin(|x|).
  Mask outer;
  Number angle;
};

/// asin has a square-root singularity at 1, which acos(a) = 2 asin(sqrt((1 - a) / 2)) removes.
template <typename Number>
Arcsine<Number> arcsine(Real x) {
  Real a = abs(x);
  Mask outer = a > 0.5;
  Number gap = mulAdd(a, -0.5, 0.5);
  return {outer,
          oddSeries(kAsin, select(outer, sqrt(gap), Number(a)), select(outer, gap, Number(a) * a))};
}

/// atan(near / far) for 0 <= near <= far.
Real octantAngle(Real near, Real far) {
  Real t = near / far;
  Real square = t * t;
  return mulAdd(t * square, rational(kAtan, square), t);
}

/// In double words a series up to 1 would be long, so the upper part is turned by 45 degrees:
/// atan(t) = pi / 4 + atan((t - 1) / (t + 1)), with the same one division.
Wide wideOctantAngle(Real near, Real far) {
  // Keep near + far from overflow, and the division's remainder from underflow.
  Real scale =
      select(far > twoTo(100), Real(twoTo(-4)), select(far < 1, Real(twoTo(500)), Real(1)));
  Real a = near * scale;
  Real b = far * scale;
  Mask upper = a + a > b;
  Wide t = Wide(select(upper, a - b, a)) / select(upper, Wide(b) + a, Wide(b));
  Wide angle = oddSeries(kAtanWide, t);
  angle = select(upper, angle + constantFor<Wide>(a, kHalfPi, 0.5), angle);
  Real slope = near / far;
  return select(slope < twoTo(-60), Wide(slope), angle);
}

template <typename Number>
Number angleOf(Real near, Real far) {
  if constexpr (kIsWide<Number>)
    return wideOctantAngle(near, far);
  else
    return octantAngle(near, far);
}

template <typename Number>
Number complementWhere(Mask mask, Number angle, double quarterTurns) {
  return select(mask, constantFor<Number>(leading(angle), kHalfPi, quarterTurns) - angle, angle);
}

} // namespace

template <typename Number>
Real Circular<Number>::sin(Real x) {
  return flipSign(periodic<Number>(abs(x), {2}, "sin", sineOf<Number>), bitsOf(x));
}

/// cos(x) = sin(x + pi / 2).
template <typename Number>
Real Circular<Number>::cos(Real x) {
  return periodic<Number>(abs(x), {2, 1}, "cos", sineOf<Number>);
}

template <typename Number>
Real Circular<Number>::tan(Real x) {
  return flipSign(periodic<Number>(abs(x), {1}, "tan", tangentOf<Number>), bitsOf(x));
}

template <typename Number>
Real Circular<Number>::asin(Real x) {
  auto [outer, angle] = arcsine<Number>(x);
  Number far = mulAdd(angle, Number(-2), constantFor<Number>(x, kHalfPi));
  return addSign(rounded(select(outer, far, angle)), x);
}

template <typename Number>
Real Circular<Number>::acos(Real x) {
  auto [outer, size] = arcsine<Number>(x);
  Number angle = flipSign(size, bitsOf(x));
  Number end = select(x < 0, constantFor<Number>(x, kHalfPi, 2), Number(0));
  return rounded(
      select(outer, mulAdd(angle, Number(2), end), constantFor<Number>(x, kHalfPi) - angle));
}

/// atan(a) = pi / 2 - atan(1 / a).
template <typename Number>
Real Circular<Number>::atan(Real x) {
  Real a = abs(x);
  auto angle = angleOf<Number>(atMost(a, 1), atLeast(a, 1));
  return addSign(rounded(complementWhere(a > 1, angle, 1)), x);
}

/// Folds the point into the first octant, and unfolds the angle.
template <typename Number>
Real Circular<Number>::atan2(Real y, Real x) {
  Real across = abs(x);
  Real up = abs(y);
  Mask steep = up > across;
  Real near = select(steep, across, up);
  Real far = select(steep, up, across);
  auto angle = angleOf<Number>(near, far);
  // The diagonal holds the two quotients that are not numbers: 0 / 0 and inf / inf.
  Number diagonal = select(far == 0, Number(0), constantFor<Number>(x, kHalfPi, 0.5));
  angle = select(across == up, diagonal, angle);
  return addSign(rounded(complementWhere(signBit(x), complementWhere(steep, angle, 1), 2)), y);
}

template struct Circular<Real>;
template struct Circular<Wide>;

} // namespace pleat::formula
