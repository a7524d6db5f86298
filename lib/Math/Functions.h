#ifndef PLEAT_MATH_FUNCTIONS_H
#define PLEAT_MATH_FUNCTIONS_H

#include "Math/Wide.h"

namespace pleat::formula {

/// The elementary functions, worked in Real for the default bound or in Wide for 1 ULP. Each source
/// file defines and instantiates one of these groups.
template <typename Number>
struct Exponential {
  static Real exp(Real x);
  static Real exp2(Real x);
  static Real expm1(Real x);
  static Real sinh(Real x);
  static Real cosh(Real x);
  static Real tanh(Real x);
  static Real erf(Real x);
  static Real erfc(Real x);
};

template <typename Number>
struct Logarithmic {
  static Real log(Real x);
  static Real log2(Real x);
  static Real log10(Real x);
  static Real log1p(Real x);
  static Real asinh(Real x);
  static Real acosh(Real x);
  static Real atanh(Real x);
};

template <typename Number>
struct Circular {
  static Real sin(Real x);
  static Real cos(Real x);
  static Real tan(Real x);
  static Real asin(Real x);
  static Real acos(Real x);
  static Real atan(Real x);
  static Real atan2(Real y, Real x);
};

template <typename Number>
struct Power {
  static Real pow(Real x, Real y);
  /// |x|^n for a whole `n` that may need two words.
  static Real magnitudeToWhole(Real x, Wide n);
  /// x^n by a few multiplications or a root, if those keep within the bound.
  static std::optional<Real> toSimpleConstant(Real x, double n);
  static Real cbrt(Real x);
  static Real rsqrt(Real x);
};

/// Up to these sizes of x, e^x and its half are normal numbers.
constexpr double kNormalExpF32 = 86;
constexpr double kNormalExpF64 = 707;

/// e^min(x, limit), where `limit` is at most 0 and NaN stays NaN. This and the next give the bits
/// of the default `exp`, with one power of two in the place of its two.
Real expUpTo(Real x, double limit);
/// e^x + addend, where the size of `addend` is within a factor of `kAddendRange` of 1.
Real expPlus(Real x, double addend);
constexpr double kAddendRange = twoTo(60);

/// e^x for any `x` whose low word is finite where its high word is within range.
Real expOfWide(Wide x);
/// e^x for an `x` whose result is a normal number.
Real normalExpOfWide(Wide x);

/// log(x) for a positive normal `x`, to about ten bits more than the format has, or
/// if `precise` fifteen: enough to be multiplied by an exponent.
Wide wideLog(Real x, bool precise);
/// The same for a finite positive `x`, denormals included.
Wide wideLogOfAny(Real x, bool precise);

/// The exact functions, for targets that have no instruction for them.
Real floor(Real x);
Real ceil(Real x);
Real trunc(Real x);
Real round(Real x);
/// a * b + c rounded once to `result`, the type of element that the operands came from.
mlir::Value fusedMulAdd(Real a, Real b, Real c, mlir::Type result);

/// base^exponent on signed integers of any width, wrapping round.
mlir::Value integerPower(mlir::OpBuilder &builder, mlir::Location loc, mlir::Value base,
                         mlir::Value exponent);

} // namespace pleat::formula

#endif // PLEAT_MATH_FUNCTIONS_H
