// Math functions, from the C library's `long double` ones. Pleat's own formulas play no part.

#include "Reference/Scalar.h"

#include <cmath>
#include <complex>

using namespace llvm;

namespace pleat::reference {
namespace {

using Real = long double;
using Complex = std::complex<Real>;

/// The relative error of the C library's functions.
constexpr Real kLibraryError = 8 * std::numeric_limits<Real>::epsilon();
/// What a complex function may err by, in roundings: of each operand, and of the result's size.
constexpr Real kComplexRoundings = 16;

/// The values that a function takes on the intervals of its operands.
class Range {
public:
  explicit Range(Real value) : value(value) {}

  void include(Real other) {
    if (std::isnan(other) != std::isnan(value))
      spread = kUnbounded;
    else if (other != value && !std::isnan(value))
      spread = std::max(spread, std::abs(other - value));
  }

  /// For a function that errs by `ulps`. It gives zeros, infinities and NaNs as C does.
  Cell round(const Format &format, double ulps, bool isExact) const {
    Cell result = format.round(value);
    Real size = std::abs(value);
    if (spread == kUnbounded || result.error != 0)
      return withError(format, result, kUnbounded);
    Real error = spread + (2 * (ulps + 1) * format.unit + kLibraryError) * (size + spread) +
                 (ulps + 1) * format.least;
    bool isSpecial = std::isinf(value) || (value == 0 && isExact);
    bool surelyOverflows = size - error > format.greatest && format.width <= 64;
    if (std::isnan(format.toDouble(result)))
      result.error = std::isnan(value) || surelyOverflows ? kOpenBits : kUnbounded;
    else if (!isSpecial && !surelyOverflows)
      result = withError(format, result, std::max(static_cast<double>(error), kOpenBits));
    return result;
  }

  Real value;
  Real spread = 0;
};

/// On an interval, each of these is furthest from its value in the middle at one of the ends.
Range rangeAtEnds(Real (*function)(Real), const Format &format, const Cell &a) {
  Real x = format.toReal(a);
  Range range(function(x));
  if (a.error == kUnbounded) {
    range.spread = kUnbounded;
  } else if (a.error != 0) {
    range.include(function(x - a.error));
    range.include(function(x + a.error));
  }
  return range;
}

Cell monotoneFunction(const Scalar &op, const Cell *x) {
  return rangeAtEnds(op.rule->real, *op.in, x[0]).round(*op.out, op.mathUlps, x[0].error == 0);
}

Cell waveOf(Real (*function)(Real), const Scalar &op, const Cell &a) {
  Range range(function(op.in->toReal(a)));
  range.spread = a.error;
  return range.round(*op.out, op.mathUlps, a.error == 0);
}

Cell tangentOf(const Scalar &op, const Cell *x) {
  Range range = rangeAtEnds(tanl, *op.in, x[0]);
  Real middle = op.in->toReal(x[0]);
  if (x[0].error > 1 || tanl(middle - x[0].error) > tanl(middle + x[0].error))
    range.spread = kUnbounded;
  return range.round(*op.out, op.mathUlps, x[0].error == 0);
}

Cell squareRootOf(const Scalar &op, const Cell *x) {
  const Format &format = *op.out;
  Range range = rangeAtEnds(sqrtl, format, x[0]);
  Cell result = range.round(format, op.divisionUlps, x[0].error == 0);
  if (format.width > 64 || std::isnan(range.value))
    return result;
  result.bits = format.round(std::sqrt(format.toDouble(x[0]))).bits;
  if (x[0].error == 0 && op.divisionUlps == 0)
    result.error = 0;
  return result;
}

template <RoundingMode mode>
Cell wholeNumberOf(const Scalar &op, const Cell *x) {
  APFloat number = op.in->toFloat(x[0]);
  number.roundToIntegral(mode);
  Cell result = op.out->round(number);
  Range range = rangeAtEnds(op.rule->real, *op.in, x[0]);
  if (range.spread > 0)
    return withError(*op.out, result, static_cast<double>(range.spread));
  if (number.isNaN() || (x[0].error != 0 && x[0].error >= std::abs(op.in->toReal(x[0]))))
    result.error = kOpenBits;
  return result;
}

/// These are monotone in each operand, as long as neither changes its sign.
Cell atCorners(Real (*function)(Real, Real), const Scalar &op, const Cell *cells, Real y) {
  Real x = op.in->toReal(cells[0]);
  double errorX = cells[0].error, errorY = cells[1].error;
  Range range(function(x, y));
  bool isExact = errorX == 0 && errorY == 0;
  if (errorX == kUnbounded || errorY == kUnbounded)
    range.spread = kUnbounded;
  else if (!isExact)
    for (Real left : {x - errorX, std::abs(x) <= errorX ? 0 : x, x + errorX})
      for (Real right : {y - errorY, std::abs(y) <= errorY ? 0 : y, y + errorY})
        range.include(function(errorX == 0 ? x : left, errorY == 0 ? y : right));
  return range.round(*op.out, op.mathUlps, isExact);
}

Cell powerOfInteger(const Scalar &op, const Cell *x) {
  APInt power = op.last->toBits(x[1]);
  Real exponent = power.isSignedIntN(64) ? static_cast<Real>(power.getSExtValue())
                                         : static_cast<Real>(power.signedRoundToDouble());
  // The sign is apart, as the C library has it wrong for the largest powers.
  return atCorners(
      power[0] ? +[](Real b, Real n) { return copysignl(powl(fabsl(b), n), b); }
               : +[](Real b, Real n) { return powl(fabsl(b), n); },
      op, x, exponent);
}

/// `Function` takes two complex numbers. The dialect does not say what becomes of infinities, NaNs
/// and numbers whose squares leave the format, so those have no bound.
template <typename Function>
Cell complexFunction(const Scalar &op, const Cell *x) {
  const Format &format = *op.out;
  std::array<Real, 4> parts{};
  for (unsigned cell = 0; cell < op.cells; ++cell)
    parts[cell] = cell < 2 || op.last->isFloat() ? op.in->toReal(x[cell])
                                                 : op.last->toBits(x[cell]).signedRoundToDouble();
  auto evaluate = [](const std::array<Real, 4> &at) -> Complex {
    return Function()(Complex(at[0], at[1]), Complex(at[2], at[3]));
  };
  auto isExtreme = [&](Real size) {
    bool isOrdinary = size * size < format.greatest && size * size > format.least / format.unit;
    return size != 0 && !isOrdinary;
  };
  Complex value = evaluate(parts);
  Real error = kComplexRoundings * format.unit * std::abs(value) + format.least;
  bool isOpen = isExtreme(std::abs(value)) || isExtreme(std::hypot(parts[0], parts[1])) ||
                isExtreme(std::hypot(parts[2], parts[3]));
  for (unsigned cell = 0; cell < op.cells; ++cell) {
    Real reach = x[cell].error + kComplexRoundings * format.unit * std::abs(parts[cell]);
    isOpen |= x[cell].error > std::hypot(parts[cell], parts[cell ^ 1]) / 8;
    for (Real step : {-reach, reach}) {
      std::array<Real, 4> moved = parts;
      moved[cell] += step;
      error += reach > 0 ? std::abs(evaluate(moved) - value) : 0;
    }
  }
  return withError(format, format.round(op.part ? value.imag() : value.real()),
                   isOpen ? kUnbounded : static_cast<double>(error));
}

Complex complexPower(Complex base, Complex power) {
  return base == Real(0) ? Complex(NAN) : std::exp(power * std::log(base));
}

Cell complexEquality(const Scalar &op, const Cell *x, bool wanted) {
  Scalar equal = op;
  equal.predicate = 1;
  Cell real = compareFloats(equal, x[0], x[2]), imaginary = compareFloats(equal, x[1], x[3]);
  return {.bits = (real.bits && imaginary.bits) == wanted,
          .error = std::max(real.error, imaginary.error)};
}

Cell complexProduct(const Scalar &op, const Cell *x) {
  Cell first = multiplyFloats(op, x[op.part], x[2]);
  Cell second = multiplyFloats(op, x[1 - op.part], x[3]);
  return addFloats(op, first, op.part ? second : negateFloat(*op.out, second));
}

} // namespace

void addMathRules(ScalarRules &rules) {
  using Op = const Scalar &;
  using Cells = const Cell *;
  const std::pair<StringRef, Real (*)(Real)> monotone[] = {
      {"acos", acosl},   {"acosh", acoshl}, {"asin", asinl},
      {"asinh", asinhl}, {"atan", atanl},   {"atanh", atanhl},
      {"cbrt", cbrtl},   {"cosh", coshl},   {"erf", erfl},
      {"erfc", erfcl},   {"exp", expl},     {"exp2", exp2l},
      {"expm1", expm1l}, {"log", logl},     {"log10", log10l},
      {"log1p", log1pl}, {"log2", log2l},   {"rsqrt", [](Real x) { return 1 / sqrtl(x); }},
      {"sinh", sinhl},   {"tanh", tanhl}};
  for (auto [name, function] : monotone)
    rules[("math." + name).str()] = {.compute = monotoneFunction, .real = function};
  rules["math.sin"] = {[](Op op, Cells x) { return waveOf(sinl, op, x[0]); }};
  rules["math.cos"] = {[](Op op, Cells x) { return waveOf(cosl, op, x[0]); }};
  rules["math.sincos"] = {[](Op op, Cells x) { return waveOf(op.part ? cosl : sinl, op, x[0]); }};
  rules["math.tan"] = {tangentOf};
  rules["math.sqrt"] = {squareRootOf};
  rules["math.powf"] = {[](Op op, Cells x) { return atCorners(powl, op, x, op.in->toReal(x[1])); }};
  rules["math.atan2"] = {
      [](Op op, Cells x) { return atCorners(atan2l, op, x, op.in->toReal(x[1])); }};
  rules["math.fpowi"] = {powerOfInteger};

  using enum RoundingMode;
  rules["math.ceil"] = {.compute = wholeNumberOf<TowardPositive>, .real = ceill};
  rules["math.floor"] = {.compute = wholeNumberOf<TowardNegative>, .real = floorl};
  rules["math.trunc"] = {.compute = wholeNumberOf<TowardZero>, .real = truncl};
  rules["math.round"] = {.compute = wholeNumberOf<NearestTiesToAway>, .real = roundl};
  rules["math.roundeven"] = {.compute = wholeNumberOf<NearestTiesToEven>, .real = nearbyintl};
}

void addComplexRules(ScalarRules &rules) {
  using Op = const Scalar &;
  using Cells = const Cell *;
  rules["complex.create"] = {[](Op op, Cells x) { return x[op.part]; }, /*seesAll=*/true};
  rules["complex.re"] = {[](Op, Cells x) { return x[0]; }, /*seesAll=*/true};
  rules["complex.im"] = {[](Op, Cells x) { return x[1]; }, /*seesAll=*/true};
  rules["complex.neg"] = {[](Op op, Cells x) { return negateFloat(*op.out, x[op.part]); }};
  rules["complex.conj"] = {
      [](Op op, Cells x) { return op.part ? negateFloat(*op.out, x[1]) : x[0]; }};
  rules["complex.add"] = {[](Op op, Cells x) { return addFloats(op, x[op.part], x[2 + op.part]); }};
  rules["complex.sub"] = {[](Op op, Cells x) {
    return addFloats(op, x[op.part], negateFloat(*op.out, x[2 + op.part]));
  }};
  rules["complex.mul"] = {complexProduct};
  rules["complex.eq"] = {[](Op op, Cells x) { return complexEquality(op, x, true); }};
  rules["complex.neq"] = {[](Op op, Cells x) { return complexEquality(op, x, false); }};
  rules["complex.angle"] = {[](Op op, Cells x) {
    const Cell swapped[] = {x[1], x[0]};
    return atCorners(atan2l, op, swapped, op.in->toReal(x[0]));
  }};

  auto add = [&]<typename Function>(StringRef name, Function) {
    rules[("complex." + name).str()] = {complexFunction<Function>};
  };
  add("abs", [](Complex z, Complex) { return std::abs(z); });
  add("sign", [](Complex z, Complex) { return z == Real(0) ? z : z / std::abs(z); });
  add("div", [](Complex z, Complex w) { return z / w; });
  add("sqrt", [](Complex z, Complex) { return std::sqrt(z); });
  add("rsqrt", [](Complex z, Complex) { return Real(1) / std::sqrt(z); });
  add("exp", [](Complex z, Complex) { return std::exp(z); });
  add("expm1",
      [](Complex z, Complex) { return Real(2) * std::exp(z / Real(2)) * std::sinh(z / Real(2)); });
  add("log", [](Complex z, Complex) { return std::log(z); });
  add("log1p", [](Complex z, Complex) {
    return std::abs(z) < 0.5 ? Real(2) * std::atanh(z / (z + Real(2))) : std::log(z + Real(1));
  });
  add("sin", [](Complex z, Complex) { return std::sin(z); });
  add("cos", [](Complex z, Complex) { return std::cos(z); });
  add("tan", [](Complex z, Complex) { return std::tan(z); });
  add("tanh", [](Complex z, Complex) { return std::tanh(z); });
  add("pow", [](Complex z, Complex w) { return complexPower(z, w); });
  add("powi", [](Complex z, Complex w) { return complexPower(z, w); });
  add("atan2", [](Complex y, Complex x) {
    // On a branch cut, the signs of intermediate zeros would decide.
    auto offCut = [](Complex z) { return z.imag() == 0 && z.real() < 0 ? Complex(NAN) : z; };
    Complex i(0, 1);
    return -i * std::log(offCut((x + i * y) / std::sqrt(offCut(x * x + y * y))));
  });
}

} // namespace pleat::reference
