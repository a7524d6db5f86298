// log and the functions built on it. All write the argument as 2^e (1 + f) with 1 + f between
// sqrt(1/2) and sqrt(2). Then log(1 + f) = 2 atanh(s) with s = f / (2 + f), an odd series in a
// variable below 0.172. Arguments at or past the ends of the domain take the rare path.

#include "Math/Coefficients.h"
#include "Math/Functions.h"

#include <numbers>

namespace pleat::formula {
namespace {

constexpr double kRootHalf = std::numbers::sqrt2 / 2;
/// Scaling by this power of two makes any denormal normal.
constexpr int kDenormalShift = 64;
/// From here on, x + sqrt(x^2 +- 1) and x + 1 are 2 x and x.
constexpr double kHuge = twoTo(60);

template <typename Number>
struct Split {
  Real e;
  Number f;
};

/// The encoding of a positive normal `x` less that of sqrt(1/2): its exponent field is e.
Int offsetBits(Real x) { return bitsOf(x) - x->bitsOf(kRootHalf); }

Real exponentOf(Int offset) {
  int shift = offset->fractionBits();
  if (offset->isF32())
    return toReal(shiftRightSigned(offset, shift));
  // Few targets shift or convert signed 64-bit lanes, so place the field in a number's low bits.
  Int biased = (offset + offset->bitsOf(1)) >> shift;
  return fromBits(biased | offset->bitsOf(twoTo(shift))) - (twoTo(shift) + offset->bias());
}

template <typename Number>
Split<Number> split(Real x) {
  Int offset = offsetBits(x);
  Int fraction = offset & (x->bitsOf(x->leastNormal()) - 1);
  return {exponentOf(offset), fromBits(fraction + x->bitsOf(kRootHalf)) - 1};
}

template <typename Number>
Split<Number> splitAny(Real x) {
  Mask denormal = x < x->leastNormal();
  auto [e, f] = split<Number>(select(denormal, x * twoTo(kDenormalShift), x));
  return {select(denormal, e - kDenormalShift, e), f};
}

/// Splits 1 + w without rounding it first: f = w 2^-e + (2^-e - 1), which is w itself if e is 0.
template <typename Number>
Split<Number> splitOnePlus(Number w) {
  Int offset = offsetBits(rounded(w + 1));
  Real down = fromBits(w->bitsOf(1) - (offset & -w->bitsOf(w->leastNormal())));
  return {exponentOf(offset), mulAdd(w, Number(down), Number(down) - 1)};
}

/// Since 2 s = f - s f, the leading term can be the exact f, and the error of s matters little.
Real log1pNearZero(Real f) {
  Real s = f / (f + 2);
  Real square = s * s;
  return mulAdd(s, mulAdd(square, polynomial(kLog, square), -f), f);
}

Wide log1pNearZero(Wide f, const Table &series = kLogWide) {
  Wide s = f / addSmaller(2, f);
  Wide square = s * s;
  return scaled(addSmaller(s, (s * square) * polynomial(series, square)), 2);
}

Real plusMultipleOfLn2(Real y, Real e) { return mulAdd(e, kLn2.high, y); }

Wide plusMultipleOfLn2(Wide y, Real e) {
  llvm::ArrayRef<Constant> ln2 = e->variantOf(kLn2Pieces);
  Wide sum = addSmaller(e * ln2[0].high, y);
  return {sum.high, mulAdd(e, ln2[1].high, sum.low.value_or(0))};
}

template <typename Number>
Number naturalLog(Split<Number> x) {
  return plusMultipleOfLn2(log1pNearZero(x.f), x.e);
}

/// A logarithm's `result`, mended where `x` is not finite and positive.
Real withEndsOfDomain(Real x, Real result) {
  Real atEnd = select(x == 0, Real(-kInfinity), select(x < 0, Real(kNaN), x));
  return select((x > 0) & (x < kInfinity), result, atEnd);
}

/// Applies `finish`, which computes a logarithm from a Split, to any `x`.
template <typename Number, typename Finish>
Real logarithm(Real x, llvm::StringRef name, Finish finish) {
  Real usual = rounded(finish(split<Number>(x)));
  return rarely(outside(x, x->leastNormal(), kInfinity), usual, name, x, [&](Operands v) {
    return withEndsOfDomain(v[0], rounded(finish(splitAny<Number>(v[0]))));
  });
}

/// log(2^doublings x) for an `x` that is not a denormal.
template <typename Number>
Real logOfMultiple(Real x, int doublings) {
  auto [e, f] = split<Number>(x);
  return withEndsOfDomain(x, rounded(naturalLog<Number>({e + doublings, f})));
}

template <typename Number>
Real logOnePlus(Number w) {
  return rounded(naturalLog(splitOnePlus(w)));
}

Wide wideLogOf(Split<Wide> x, bool precise) {
  constexpr Table kShorter{kLogWide.f32, kLogWide.f64};
  return plusMultipleOfLn2(log1pNearZero(x.f, precise ? kLogWide : kShorter), x.e);
}

} // namespace

Wide wideLog(Real x, bool precise) { return wideLogOf(split<Wide>(x), precise); }
Wide wideLogOfAny(Real x, bool precise) { return wideLogOf(splitAny<Wide>(x), precise); }

template <typename Number>
Real Logarithmic<Number>::log(Real x) {
  return logarithm<Number>(x, "log", naturalLog<Number>);
}

template <typename Number>
Real Logarithmic<Number>::log2(Real x) {
  return logarithm<Number>(x, "log2", [](Split<Number> v) {
    return mulAdd(log1pNearZero(v.f), constantFor<Number>(v.e, kLog2E), Number(v.e));
  });
}

/// The exact part, from e, is added last, so that powers of ten give whole numbers.
template <typename Number>
Real Logarithmic<Number>::log10(Real x) {
  return logarithm<Number>(x, "log10", [](Split<Number> v) {
    llvm::ArrayRef<Constant> step = v.e->variantOf(kLog10Of2Pieces);
    Number small =
        mulAdd(log1pNearZero(v.f), constantFor<Number>(v.e, kLog10E), Number(v.e * step[1].high));
    return mulAdd(Number(v.e), Number(step[0].high), small);
  });
}

template <typename Number>
Real Logarithmic<Number>::log1p(Real x) {
  Real usual = oddResult<Number>(x, logOnePlus(Number(x)));
  return rarely(outside(x + 1, x->leastNormal(), kHuge), usual, "log1p", x,
                [](Operands v) { return logOfMultiple<Number>(v[0] + 1, 0); });
}

/// asinh(a) = log(a + h) with h = sqrt(a^2 + 1), and h - 1 = a^2 / (h + 1) without cancellation.
template <typename Number>
Real Logarithmic<Number>::asinh(Real x) {
  Real a = abs(x);
  Number square = Number(a) * a;
  Number h = sqrt(mulAdd(Number(a), Number(a), Number(1)));
  Real usual = logOnePlus(a + square / (h + 1));
  return oddResult<Number>(x, rarely(outside(a, 0, kHuge), usual, "asinh", a,
                                     [](Operands v) { return logOfMultiple<Number>(v[0], 1); }));
}

/// acosh(1 + t) = log(1 + t + sqrt(t^2 + 2 t)).
template <typename Number>
Real Logarithmic<Number>::acosh(Real x) {
  Number t = Number(x) - 1;
  Real usual = logOnePlus(t + sqrt(mulAdd(t, t, t + t)));
  return rarely(outside(x, 1, kHuge), usual, "acosh", x, [](Operands v) {
    return select(v[0] < 1, Real(kNaN), logOfMultiple<Number>(v[0], 1));
  });
}

/// atanh(a) = log(1 + 2 a / (1 - a)) / 2.
template <typename Number>
Real Logarithmic<Number>::atanh(Real x) {
  Real a = abs(x);
  Real inside = 0.5 * logOnePlus(Number(a + a) / (1 - Number(a)));
  return oddResult<Number>(x, select(a < 1, inside, select(a == 1, Real(kInfinity), Real(kNaN))));
}

template struct Logarithmic<Real>;
template struct Logarithmic<Wide>;

} // namespace pleat::formula
