// Holds what compiled code gave against what the interpreter allows.

#include "Reference/Cell.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;

namespace pleat::reference {
namespace {

/// `%g` keeps six digits of both numbers.
constexpr double kPrintingError = 1e-5;
constexpr size_t kLongestExcerpt = 60;

bool isWithin(double actual, double expected, double bound) {
  if (std::isnan(actual) || std::isnan(expected))
    return std::isnan(actual) && std::isnan(expected);
  if (actual == expected)
    return bound > 0 || std::signbit(actual) == std::signbit(expected);
  return std::abs(actual - expected) <= bound;
}

std::string spellNumber(const Format &format, const Cell &cell) {
  if (!format.isFloat())
    return llvm::toString(format.toBits(cell), 10,
                          format.width > 1 && !format.type.isUnsignedInteger());
  std::string digits;
  llvm::raw_string_ostream(digits)
      << llvm::format("%.*g", format.width > 32 ? 17 : 9, format.toDouble(cell));
  return digits;
}

std::string spellBound(double bound) {
  std::string text;
  if (bound > kOpenBits)
    llvm::raw_string_ostream(text) << llvm::format(" within %.2g", bound);
  return text;
}

std::string excerpt(StringRef text) {
  return text.empty() ? "nothing more"
                      : ("'" + text.split('\n').first.take_front(kLongestExcerpt) + "'").str();
}

} // namespace

std::string nameElement(ArrayRef<int64_t> sizes, int64_t number) {
  SmallVector<int64_t> indices(sizes);
  for (int64_t &index : llvm::reverse(indices))
    number /= std::exchange(index, number % index);
  return "element " + quote(indices);
}

std::optional<std::string> findDifference(const Output &expected, const Data &actual) {
  if (actual.shape != expected.shape || actual.bytes.size() != expected.bytes.size())
    return "has sizes " + quote(actual.shape) + ", but should have " + quote(expected.shape);
  if (actual.bytes == expected.bytes)
    return std::nullopt;
  auto complex = dyn_cast<ComplexType>(expected.element);
  Format format(complex ? complex.getElementType() : expected.element);
  for (size_t at = 0; at < expected.bytes.size(); at += format.bytes()) {
    size_t cell = at / format.bytes(), number = complex ? cell / 2 : cell;
    double bound = expected.bounds.empty() ? 0 : expected.bounds[number];
    Cell got = format.load(actual.bytes.data() + at), wanted = format.load(&expected.bytes[at]);
    if (bound == kUnbounded ||
        (format.isFloat() ? isWithin(format.toDouble(got), format.toDouble(wanted), bound)
                          : format.toBits(got) == format.toBits(wanted)))
      continue;
    std::string place = complex ? (cell % 2 ? " in the imaginary part" : " in the real part") : "";
    if (!expected.shape.empty())
      place +=
          (complex ? " of " : " in ") + nameElement(expected.shape, static_cast<int64_t>(number));
    return "is " + spellNumber(format, got) + place + ", but should be " +
           spellNumber(format, wanted) + spellBound(bound);
  }
  return std::nullopt;
}

std::optional<Finding> findDifference(const Transcript &expected, StringRef actual) {
  StringRef text = expected.text;
  auto differsAt = [&](size_t at, Operation *op, StringRef wanted, double bound) {
    size_t length = op ? actual.find_first_of(" ,)]\n") : StringRef::npos;
    return Finding{op, llvm::formatv("prints, in line {0}, {1} that is {2}, but should be {3}{4}",
                                     text.take_front(at).count('\n') + 1, op ? "a number" : "text",
                                     excerpt(actual.take_front(length)), excerpt(wanted),
                                     spellBound(bound))};
  };
  size_t done = 0;
  auto skipTo = [&](size_t end) {
    for (; done < end && actual.consume_front(text.substr(done, 1)); ++done) {
    }
    return done == end;
  };
  for (const Transcript::Number &number : expected.numbers) {
    if (!skipTo(number.begin))
      return differsAt(done, nullptr, text.substr(done), 0);
    StringRef digits = text.slice(number.begin, number.end);
    std::string start = actual.take_front(kLongestExcerpt).str();
    char *end = nullptr;
    double got = std::strtod(start.c_str(), &end);
    size_t length = end - start.c_str();
    bool isClose =
        number.bound == kUnbounded ||
        ((number.bound > 0 || std::isnan(number.value)) &&
         isWithin(got, number.value,
                  number.bound + kPrintingError * (std::isfinite(number.value)
                                                       ? std::abs(number.value) + number.bound
                                                       : 0)));
    // Nothing need stand between two numbers.
    bool runsOn =
        number.end < text.size() && (llvm::isDigit(text[number.end]) || text[number.end] == '.');
    if (length > 0 && isClose && !runsOn)
      actual = actual.drop_front(length);
    else if (!actual.starts_with(digits) || (length > digits.size() && !runsOn))
      return differsAt(number.begin, number.op, digits, number.bound);
    else
      actual = actual.drop_front(digits.size());
    done = number.end;
  }
  if (!skipTo(text.size()) || !actual.empty())
    return differsAt(done, nullptr, text.substr(done), 0);
  return std::nullopt;
}

} // namespace pleat::reference
