#include "Reference/Cell.h"

#include "mlir/IR/BuiltinTypes.h"

#include <cmath>

using namespace mlir;

namespace pleat::reference {
namespace {

/// Wide numbers are never freed before the run ends.
constexpr size_t kMostWideNumbers = size_t{1} << 26;

APFloat converted(APFloat number, const llvm::fltSemantics &to,
                  llvm::RoundingMode mode = APFloat::rmNearestTiesToEven) {
  bool isInexact = false;
  number.convert(to, mode, &isInexact);
  return number;
}

double nearestDouble(const APFloat &number) {
  return converted(number, APFloat::IEEEdouble()).convertToDouble();
}

APFloat asQuad(double number) { return converted(APFloat(number), APFloat::IEEEquad()); }

} // namespace

void stop(Fault::Kind kind, const Twine &message) {
  throw Fault{kind, {{nullptr, message.str()}}}; // NOLINT(bugprone-std-exception-baseclass)
}

Format::Format(Type type)
    : type(type), width(type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64) {
  if (!type.isIntOrIndexOrFloat() && !isa<NoneType>(type))
    refuse("works on " + quote(type) + ", which is not a number");
  if (width > 64)
    wide.emplace_back(width, 0);
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return;
  semantics = &real.getFloatSemantics();
  precision = static_cast<int>(APFloat::semanticsPrecision(*semantics));
  unit = std::ldexp(1.0, -precision);
  least = std::max(nearestDouble(APFloat::getSmallest(*semantics)), kOpenBits);
  greatest =
      std::min(nearestDouble(APFloat::getLargest(*semantics)), std::numeric_limits<double>::max());
}

uint64_t Format::keep(const APInt &bits) const {
  if (wide.size() >= kMostWideNumbers)
    refuse("makes more numbers of type " + quote(type) + " than the interpreter holds");
  wide.push_back(bits);
  return wide.size() - 1;
}

Cell Format::load(const char *memory) const {
  if (width == 1)
    return Cell::of(*memory != 0);
  APInt bits(8 * bytes(), 0);
  llvm::LoadIntFromMemory(bits, reinterpret_cast<const uint8_t *>(memory), (width + 7) / 8);
  return fromBits(bits.trunc(width));
}

void Format::store(const Cell &cell, char *memory) const {
  bool isSigned = !isFloat() && width > 1 && !type.isUnsignedInteger();
  APInt bits = isSigned ? toBits(cell).sext(8 * bytes()) : toBits(cell).zext(8 * bytes());
  llvm::StoreIntToMemory(bits, reinterpret_cast<uint8_t *>(memory), bytes());
}

long double Format::toReal(const Cell &cell) const {
  if (width == 32 || width == 64)
    return toDouble(cell);
  APFloat number = toFloat(cell);
  if (width < 64 || !number.isFiniteNonZero())
    return nearestDouble(number);
  int exponent = 0;
  APFloat fraction =
      frexp(converted(number, APFloat::IEEEquad()), exponent, APFloat::rmNearestTiesToEven);
  double high = nearestDouble(fraction);
  return std::ldexp(static_cast<long double>(high) + nearestDouble(fraction - asQuad(high)),
                    exponent);
}

Cell Format::round(APFloat number, llvm::RoundingMode mode) const {
  if (number.isInfinity() && !APFloat::semanticsHasInf(*semantics) &&
      !APFloat::semanticsHasNaN(*semantics))
    number = APFloat::getLargest(*semantics, number.isNegative());
  if (number.isNegative() && !APFloat::semanticsHasSignedRepr(*semantics))
    return {.bits = round(abs(number), mode).bits, .error = kUnbounded};
  // Such a type has no bits for these, and no op says what becomes of them.
  bool isLacking = (number.isNaN() && !APFloat::semanticsHasNaN(*semantics)) ||

                   (number.isZero() && !APFloat::semanticsHasZero(*semantics));
  if (isLacking)
    return {.error = kUnbounded};
  return fromBits(converted(std::move(number), *semantics, mode).bitcastToAPInt());
}

Cell Format::round(long double number) const {
  if (width == 32)
    return round(static_cast<double>(static_cast<float>(number)));
  if (width == 64 || !std::isfinite(number) || number == 0)
    return round(static_cast<double>(number));
  int exponent = 0;
  long double fraction = std::frexp(number, &exponent);
  auto high = static_cast<double>(fraction);
  return round(scalbn(asQuad(high) + asQuad(static_cast<double>(fraction - high)), exponent,
                      APFloat::rmNearestTiesToEven));
}

std::string quote(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

std::string quote(ArrayRef<int64_t> numbers) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::interleaveComma(numbers, os);
  return "[" + text + "]";
}

} // namespace pleat::reference
