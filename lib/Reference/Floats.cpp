// Correctly rounded floats. Each result has the value that the source's order and roundings give,
// and a bound on how far another correct run may lie from it.
//
// The operands' errors spread through an op by interval arithmetic, and both runs then round. Where
// an op is loose, a sum of n terms may also be added in any order. That errs by at most
// (n - 1) * u * mass, where u is the format's unit and the mass is the sum of the terms' sizes.
// Joining sums a and b raises this by u * (n_b * mass_a + n_a * mass_b), so the bound can be kept
// as the sum grows. It stays 0 while every partial sum of every order is representable.

#include "Reference/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/APSInt.h"

#include <cmath>

using namespace mlir;

namespace pleat::reference {
namespace {

constexpr int kDoubleBits = std::numeric_limits<double>::digits;
/// The grains of zero, and of a number that a double may not hold.
constexpr int kCoarsestGrain = 2000;
constexpr int kFinestGrain = -8000;

/// A double has more than twice the precision of each narrower format, so rounding twice is safe.
template <typename Operator>
Cell roundedOnce(const Format &format, const Cell &a, const Cell &b, Operator combine) {
  if (format.width > 64)
    return format.round(combine(format.toFloat(a), format.toFloat(b)));
  return format.round(combine(format.toDouble(a), format.toDouble(b)));
}

/// The exponent of the lowest bit that is set.
int grainOf(const Format &format, double number) {
  if (format.width > 64)
    return kFinestGrain;
  if (number == 0)
    return kCoarsestGrain;
  auto bits = std::bit_cast<uint64_t>(std::abs(number));
  int exponent = std::max(static_cast<int>(bits >> (kDoubleBits - 1)), 1);
  return exponent - 1075 + std::countr_zero(bits | uint64_t{1} << (kDoubleBits - 1));
}

/// Whether the format has every multiple of 2^grain up to `size`.
bool holdsAll(const Format &format, double size, int grain) {
  int exponent = static_cast<int>(std::bit_cast<uint64_t>(size) >> (kDoubleBits - 1)) - 1023;
  return exponent < grain + format.precision && size <= format.greatest &&
         grain >= grainOf(format, format.least);
}

bool isSurelyNaN(const Format &format, const Cell &a) {
  return a.error < kUnbounded && std::isnan(format.toDouble(a));
}

bool hasSureSign(const Format &format, const Cell &a) {
  return a.error == 0 || a.error < std::abs(format.toDouble(a));
}

/// Bounds a result where it, or an operand, is not finite.
Cell beyondRange(const Scalar &op, Cell result, ArrayRef<Cell> operands, bool signsMatter) {
  const Format &format = *op.out;
  bool hasNaN = false;
  bool overflows = true;
  bool isExact = true;
  bool isSure = true;
  for (const Cell &operand : operands) {
    double value = format.toDouble(operand);
    hasNaN |= isSurelyNaN(format, operand);
    overflows &= std::isfinite(value) && (value != 0 || operands.size() > 2);
    isExact &= operand.error == 0;
    isSure &= signsMatter ? hasSureSign(format, operand) : operand.error < kUnbounded;
  }
  if (!hasNaN && !(overflows ? isExact && !op.isLoose : isSure))
    result.error = kUnbounded;
  else if (std::isnan(format.toDouble(result)))
    result.error = kOpenBits;
  return result;
}

/// The error of an op that spreads its operands' errors to `spread`, and then rounds.
double roundingError(const Format &format, double result, double spread, double roundings = 2) {
  return spread + roundings * format.unit * (std::abs(result) + spread) + format.least;
}

/// What fusing a product into its user would add to its error.
double unroundedPart(const Cell &a) { return a.terms == 0 ? a.mass : 0; }

Cell asSum(const Format &format, Cell a, double value) {
  if (a.terms > 0)
    return a;
  a.error += unroundedPart(a);
  a.mass = std::abs(value) + a.error;
  a.terms = 1;
  a.grain = static_cast<int16_t>(grainOf(format, value));
  return a;
}

Cell divideFloats(const Scalar &op, const Cell &a, const Cell &b) {
  const Format &format = *op.out;
  Cell result = roundedOnce(format, a, b, std::divides());
  double x = format.toDouble(a), y = format.toDouble(b), z = format.toDouble(result);
  if (!std::isfinite(x) || !std::isfinite(y) || !std::isfinite(z))
    return beyondRange(op, result, {a, b}, /*signsMatter=*/true);
  if (a.error == 0 && b.error == 0 && op.divisionUlps == 0)
    return result;
  if (!hasSureSign(format, b))
    return withError(format, result, kUnbounded);
  double spread = (a.error + std::abs(x / y) * b.error) / (std::abs(y) - b.error);
  return withError(format, result, roundingError(format, z, spread, 2 + 2 * op.divisionUlps));
}

Cell fuseFloats(const Scalar &op, const Cell *x) {
  const Format &format = *op.out;
  double a = format.toDouble(x[0]), b = format.toDouble(x[1]), c = format.toDouble(x[2]);
  Cell result;
  if (format.width == 32) {
    result = format.round(static_cast<double>(
        std::fmaf(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c))));
  } else if (format.width == 64) {
    result = format.round(std::fma(a, b, c));
  } else {
    APFloat fused = format.toFloat(x[0]);
    fused.fusedMultiplyAdd(format.toFloat(x[1]), format.toFloat(x[2]),
                           APFloat::rmNearestTiesToEven);
    result = format.round(fused);
  }
  double z = format.toDouble(result);
  if (!std::isfinite(z))
    return beyondRange(op, result, {x, 3}, /*signsMatter=*/true);
  if (!op.isLoose && x[0].error == 0 && x[1].error == 0 && x[2].error == 0)
    return result;
  Cell apart = addFloats(op, multiplyFloats(op, x[0], x[1]), x[2]);
  double error = apart.error + std::abs(z - format.toDouble(apart));
  apart.bits = result.bits;
  return withError(format, apart, op.isLoose ? error : roundingError(format, z, error));
}

Cell remainderOfFloats(const Scalar &op, const Cell *x) {
  APFloat rest = op.out->toFloat(x[0]);
  rest.mod(op.out->toFloat(x[1]));
  Cell result = op.out->round(rest);
  double size = std::abs(op.out->toDouble(result));
  bool keepsQuotient =
      x[1].error == 0 && x[0].error < size && size + x[0].error < std::abs(op.out->toDouble(x[1]));
  if (x[0].error != 0 || x[1].error != 0)
    result.error = keepsQuotient ? x[0].error : kUnbounded;
  else if (rest.isNaN())
    result.error = kOpenBits;
  return result;
}

template <bool isMaximum, bool prefersNaN>
Cell extremeOf(const Scalar &op, const Cell *x) {
  const Format &format = *op.out;
  long double a = format.toReal(x[0]), b = format.toReal(x[1]);
  double error = std::max(x[0].error, x[1].error);
  bool isFirst = (isMaximum ? a > b : a < b) || (a == b && std::signbit(a) != isMaximum);
  if (std::isnan(a) || std::isnan(b)) {
    Cell result = x[std::isnan(a) == prefersNaN ? 0 : 1].settled();
    if (error == kUnbounded || prefersNaN || (std::isnan(a) && std::isnan(b)))
      result.error = error == kUnbounded ? error : kOpenBits;
    return result;
  }
  if (format.width > 64 && a == b && a != 0)
    isFirst = (format.toFloat(x[0]) > format.toFloat(x[1])) == isMaximum;
  Cell result = x[isFirst ? 0 : 1].settled();
  if (!(std::abs(a - b) > x[0].error + x[1].error))
    result.error = error;
  if (!prefersNaN && a == b && std::signbit(a) != std::signbit(b))
    result.error = std::max(result.error, kOpenBits);
  return result;
}

Cell convertFloat(const Format &from, const Format &to, const Cell &a, llvm::RoundingMode mode) {
  bool isNative = from.width <= 64 && mode == APFloat::rmNearestTiesToEven;
  Cell result = isNative ? to.round(from.toDouble(a)) : to.round(from.toFloat(a), mode);
  double z = to.toDouble(result);
  if (std::isnan(z)) {
    bool isSure = a.error == 0 || isSurelyNaN(from, a);
    result.error = isSure ? kOpenBits : kUnbounded;
  } else if (a.error != 0 && result.error == 0) {
    double x = from.toDouble(a);
    double error = to.precision >= from.precision ? a.error : roundingError(to, z, a.error, 4);
    // Rounding keeps the order of numbers, so the ends of the interval tell all.
    if (isNative && std::isfinite(x) && to.precision < from.precision)
      error = std::max({to.toDouble(to.round(x + a.error)) - z,
                        z - to.toDouble(to.round(x - a.error)), z == 0 ? kOpenBits : 0.0});
    result = withError(to, result, std::abs(x) + a.error > to.greatest ? kUnbounded : error);
  }
  return result;
}

Cell convertFloat(const Format &from, const Format &to, const Cell &a) {
  return convertFloat(from, to, a, APFloat::rmNearestTiesToEven);
}

/// Only the exponent of a scale counts.
Cell scaleIn(const Format &format, const Scalar &op, const Cell &scale) {
  APFloat power = op.last->toFloat(scale);
  bool isPower = power.getExactLog2() != INT_MIN || power.isNaN();
  Cell result = convertFloat(*op.last, format, scale);
  return isPower ? result : withError(format, result, kUnbounded);
}

template <bool isSigned>
Cell integerToFloat(const Scalar &op, const Cell *x) {
  APFloat number(op.out->width < 16 ? APFloat::IEEEquad() : *op.out->semantics);
  number.convertFromAPInt(op.in->toBits(x[0]), isSigned, APFloat::rmNearestTiesToEven);
  return op.out->round(number);
}

template <bool isSigned>
Cell floatToInteger(const Scalar &op, const Cell *x) {
  llvm::APSInt whole(op.out->width, !isSigned);
  bool isExact = false;
  bool fits = !(op.in->toFloat(x[0]).convertToInteger(whole, APFloat::rmTowardZero, &isExact) &
                APFloat::opInvalidOp);
  long double value = op.in->toReal(x[0]);
  bool isSure = x[0].error == 0 || isSurelyNaN(*op.in, x[0]) ||
                std::trunc(value - x[0].error) == std::trunc(value + x[0].error);
  if (isSure && !fits)
    return op.poison();
  Cell result = op.out->fromBits(whole);
  result.error = isSure ? 0 : kUnbounded;
  return result;
}

Cell withSign(const Format &format, const Cell &a, bool isNegative) {
  return format.toFloat(a).isNegative() == isNegative ? a.settled()
                                                      : negateFloat(format, a).settled();
}

/// The answer holds across the operand's interval if `Test` gives it at both ends.
template <typename Test>
Cell classifyFloat(const Scalar &op, const Cell *x) {
  const Format &format = *op.in;
  bool answer = Test()(format.toFloat(x[0]));
  bool isSure = x[0].error == 0 || isSurelyNaN(format, x[0]);
  if (!isSure && x[0].error < kUnbounded) {
    long double size = std::abs(format.toReal(x[0]));
    isSure = Test()(format.toFloat(format.round(std::max(size - x[0].error, 0.0L)))) == answer &&
             Test()(format.toFloat(format.round(size + x[0].error))) == answer;
  }
  return {.bits = answer, .error = isSure ? 0 : kUnbounded};
}

} // namespace

Cell withError(const Format &format, Cell result, double error) {
  bool fits = error == 0 || std::abs(format.toDouble(result)) + error <= format.greatest;
  result.error = fits && result.error < kUnbounded ? error : kUnbounded;
  return result;
}

Cell negateFloat(const Format &format, const Cell &a) {
  Cell result = a;
  if (!APFloat::semanticsHasSignedRepr(*format.semantics))
    result.error = kUnbounded;
  else
    result.bits = format.fromBits(llvm::neg(format.toFloat(a)).bitcastToAPInt()).bits;
  return result;
}

Cell addFloats(const Scalar &op, const Cell &a, const Cell &b) {
  const Format &format = *op.out;
  Cell result = roundedOnce(format, a, b, std::plus());
  double z = format.toDouble(result);
  if (!std::isfinite(z))
    return beyondRange(op, result, {a, b}, /*signsMatter=*/false);
  if (!op.isLoose)
    return a.error == 0 && b.error == 0
               ? result
               : withError(format, result, roundingError(format, z, a.error + b.error));

  Cell p = asSum(format, a, format.toDouble(a)), q = asSum(format, b, format.toDouble(b));
  result.mass = p.mass + q.mass;
  result.terms = llvm::SaturatingAdd(p.terms, q.terms);
  result.grain = std::min(p.grain, q.grain);
  if (p.error == 0 && q.error == 0 &&
      (result.terms == 2 || holdsAll(format, result.mass, result.grain)))
    return result;
  // A sum that had one value in every order so far has not been charged for its additions.
  auto errorOf = [&](const Cell &sum) {
    return sum.error != 0 ? sum.error : 2 * format.unit * (sum.terms - 1) * sum.mass;
  };
  result.error =
      errorOf(p) + errorOf(q) + format.unit * (std::abs(z) + q.terms * p.mass + p.terms * q.mass);
  if (!(result.mass + result.error <= format.greatest) || result.terms == UINT32_MAX)
    result.error = kUnbounded;
  return result;
}

Cell multiplyFloats(const Scalar &op, const Cell &a, const Cell &b) {
  const Format &format = *op.out;
  Cell result = roundedOnce(format, a, b, std::multiplies());
  double x = format.toDouble(a), y = format.toDouble(b), z = format.toDouble(result);
  if (!std::isfinite(z))
    return beyondRange(op, result, {a, b}, /*signsMatter=*/true);
  double errorA = a.error + unroundedPart(a), errorB = b.error + unroundedPart(b);
  int factors = a.factors + b.factors;
  if (errorA == 0 && errorB == 0) {
    if (!op.isLoose)
      return result;
    if (holdsAll(format, std::abs(z), grainOf(format, x) + grainOf(format, y))) {
      result.factors = static_cast<uint8_t>(std::min(factors + 1, format.precision));
      return result;
    }
    if (factors == 0) {
      result.mass = roundingError(format, z, 0, 1);
      return result;
    }
  }
  double spread = std::abs(x) * errorB + std::abs(y) * errorA + errorA * errorB;
  return withError(format, result, roundingError(format, z, spread, 2 + factors));
}

Cell compareFloats(const Scalar &op, const Cell &a, const Cell &b) {
  // For each of `arith`'s predicates, the outcomes that satisfy it.
  enum Outcomes : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  constexpr uint8_t kOrdered[] = {0,    Equal,        Greater,        Greater | Equal,
                                  Less, Less | Equal, Less | Greater, Less | Equal | Greater};
  auto firstUnordered = static_cast<uint64_t>(arith::CmpFPredicate::UEQ);
  auto isNaN = static_cast<uint64_t>(arith::CmpFPredicate::UNO);
  unsigned satisfying = op.predicate < firstUnordered ? kOrdered[op.predicate]
                        : op.predicate < isNaN
                            ? Unordered | kOrdered[op.predicate - firstUnordered + 1]
                        : op.predicate == isNaN ? Unordered
                                                : Unordered | Less | Equal | Greater;
  const Format &format = *op.in;
  auto order = [](const auto &x, const auto &y) {
    return x < y ? Less : x == y ? Equal : x > y ? Greater : Unordered;
  };
  double x = format.toDouble(a), y = format.toDouble(b), error = a.error + b.error;
  unsigned outcome = format.width > 64 ? order(format.toFloat(a), format.toFloat(b)) : order(x, y);
  unsigned possible = outcome;
  if (error > 0 && !isSurelyNaN(format, a) && !isSurelyNaN(format, b) && !(std::abs(x - y) > error))
    possible = Less | Equal | Greater | (error == kUnbounded ? Unordered : 0);
  bool isSure = (possible & satisfying) == 0 || (possible & ~satisfying) == 0;
  return {.bits = (outcome & satisfying) != 0, .error = isSure ? 0 : kUnbounded};
}

void addFloatRules(ScalarRules &rules) {
  using Op = const Scalar &;
  using Cells = const Cell *;
  rules["arith.addf"] = {[](Op op, Cells x) { return addFloats(op, x[0], x[1]); }};
  rules["arith.subf"] = {
      [](Op op, Cells x) { return addFloats(op, x[0], negateFloat(*op.out, x[1])); }};
  rules["arith.mulf"] = {[](Op op, Cells x) { return multiplyFloats(op, x[0], x[1]); }};
  rules["arith.divf"] = {[](Op op, Cells x) { return divideFloats(op, x[0], x[1]); }};
  rules["arith.remf"] = {remainderOfFloats};
  rules["arith.negf"] = {[](Op op, Cells x) { return negateFloat(*op.out, x[0]); }};
  rules["math.fma"] = rules["vector.fma"] = {fuseFloats};

  rules["arith.maximumf"] = {extremeOf<true, true>};
  rules["arith.minimumf"] = {extremeOf<false, true>};
  rules["arith.maxnumf"] = {extremeOf<true, false>};
  rules["arith.minnumf"] = {extremeOf<false, false>};
  rules["math.clampf"] = {[](Op op, Cells x) {
    const Cell upper[] = {x[0], x[2]};
    const Cell lower[] = {extremeOf<false, true>(op, upper), x[1]};
    return extremeOf<true, true>(op, lower);
  }};
  rules["arith.cmpf"] = {[](Op op, Cells x) { return compareFloats(op, x[0], x[1]); }};

  rules["arith.extf"] = rules["arith.truncf"] = {
      [](Op op, Cells x) { return convertFloat(*op.in, *op.out, x[0], op.rounding); }};
  rules["arith.scaling_extf"] = {[](Op op, Cells x) {
    return multiplyFloats(op, convertFloat(*op.in, *op.out, x[0]), scaleIn(*op.out, op, x[1]));
  }};
  rules["arith.scaling_truncf"] = {[](Op op, Cells x) {
    Scalar division = op;
    division.out = op.in;
    return convertFloat(*op.in, *op.out, divideFloats(division, x[0], scaleIn(*op.in, op, x[1])),
                        op.rounding);
  }};
  rules["arith.sitofp"] = {integerToFloat<true>};
  rules["arith.uitofp"] = {integerToFloat<false>};
  rules["arith.fptosi"] = {floatToInteger<true>};
  rules["arith.fptoui"] = {floatToInteger<false>};
  rules["arith.bitcast"] = rules["tensor.bitcast"] = {[](Op op, Cells x) {
    Cell result = op.out->fromBits(op.in->toBits(x[0]));
    result.error = x[0].error == 0 || op.in == op.out ? x[0].error : kUnbounded;
    return result;
  }};

  rules["math.absf"] = {[](Op op, Cells x) { return withSign(*op.out, x[0], false); }};
  rules["math.copysign"] = {[](Op op, Cells x) {
    const Format &format = *op.out;
    Cell result = withSign(format, x[0], format.toFloat(x[1]).isNegative());
    if (hasSureSign(format, x[1]))
      return result;
    return withError(format, result,
                     result.error + 2 * std::abs(format.toDouble(result)) + kOpenBits);
  }};
  auto addTest = [&]<typename Test>(StringRef name, Test) { rules[name] = {classifyFloat<Test>}; };
  addTest("math.isfinite", [](const APFloat &a) { return a.isFinite(); });
  addTest("math.isinf", [](const APFloat &a) { return a.isInfinity(); });
  addTest("math.isnan", [](const APFloat &a) { return a.isNaN(); });
  addTest("math.isnormal", [](const APFloat &a) { return a.isNormal(); });
}

} // namespace pleat::reference
