// Double-word arithmetic, which carries about twice the format's precision.
//
// Most formulas are templates over `Number`. With Real they meet the default bound; with Wide the
// same formula loses almost nothing before its last rounding, and stays within 1 ULP.

#ifndef PLEAT_MATH_WIDE_H
#define PLEAT_MATH_WIDE_H

#include "Math/Real.h"

#include <optional>

namespace pleat::formula {

/// The unevaluated sum `high + low`, where `low` is of the order of `high`'s last bit. It cannot
/// hold an infinity or the sign of a zero, so formulas select those afterwards.
struct Wide {
  Wide(double literal) : high(literal) {} // NOLINT(google-explicit-constructor)
  Wide(Real exact) : high(exact) {}       // NOLINT(google-explicit-constructor)
  Wide(Real high, std::optional<Real> low) : high(high), low(low) {}
  const MathSite *operator->() const { return high.site; }

  Real high;
  std::optional<Real> low;
};

template <typename Number>
constexpr bool kIsWide = std::is_same_v<Number, Wide>;

/// a + b exactly.
Wide twoSum(Real a, Real b);
/// a * b exactly, unless the product is near underflow or an operand is near overflow.
Wide twoProduct(Real a, Real b);

Wide operator+(Wide a, Wide b);
Wide operator-(Wide a, Wide b);
Wide operator*(Wide a, Wide b);
/// The reciprocal of `b` must be a normal number.
Wide operator/(Wide a, Wide b);
Wide operator-(Wide a);
Wide mulAdd(Wide a, Wide b, Wide c);
Wide sqrt(Wide x);
Wide select(Mask condition, Wide yes, Wide no);
Wide flipSign(Wide x, Int sign);
/// Only the terms whose coefficients have a low word are summed in double words.
Wide polynomial(const Table &table, Wide x);

/// a + b, cheaper because no lane of `a` is both smaller than `b` and other than zero.
Wide addSmaller(Wide a, Wide b);
inline Real addSmaller(Real a, Real b) { return a + b; }

/// x * power, where `power` is a power of two.
Wide scaled(Wide x, Real power);
inline Real scaled(Real x, Real power) { return x * power; }

/// The same number with the nearest Real as its high word.
inline Wide normalized(Wide x) { return x.low ? addSmaller(Wide(x.high), Wide(*x.low)) : x; }
inline Real normalized(Real x) { return x; }

/// The nearest Real.
inline Real rounded(Wide x) { return x.low ? x.high + *x.low : x.high; }
inline Real rounded(Real x) { return x; }

/// A Real within a few ULP, for free.
inline Real leading(Wide x) { return x.high; }
inline Real leading(Real x) { return x; }

/// `constant * factor` in the site's format, where `factor` is a power of two.
Wide wideConstant(const MathSite &site, Constant constant, double factor = 1);

template <typename Number>
Number constantFor(Real like, Constant constant, double factor = 1) {
  if constexpr (kIsWide<Number>)
    return wideConstant(*like.site, constant, factor);
  else
    return constant.high * factor;
}

/// x + x^3 P(x^2), where `square` is x^2.
template <typename Number>
Number oddSeries(const Table &table, Number x, Number square) {
  return mulAdd(x * square, polynomial(table, square), x);
}

template <typename Number>
Number oddSeries(const Table &table, Number x) {
  return oddSeries(table, x, x * x);
}

/// The result of a function that is `x` near zero and has its sign, from its magnitude. The low
/// words of tiny numbers underflow, so in double words those are passed through.
template <typename Number>
Real oddResult(Real x, Real magnitude) {
  Real result = addSign(magnitude, x);
  return kIsWide<Number> ? select(abs(x) < twoTo(-60), x, result) : result;
}

} // namespace pleat::formula

#endif // PLEAT_MATH_WIDE_H
