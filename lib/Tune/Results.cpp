#include "Tune/Results.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace pleat::tune {
namespace {

/// What the interpreter does in a few seconds, and holds in a gigabyte.
constexpr int64_t kMostSteps = 30'000'000, kMostNumbers = 8'000'000;

bool hasFloats(mlir::ModuleOp program) {
  auto isFloat = [](mlir::Type type) {
    return isa<mlir::FloatType, mlir::ComplexType>(mlir::getElementTypeOrSelf(type));
  };
  auto find = [&](mlir::Operation *op) {
    return any_of(op->getResultTypes(), isFloat) ? mlir::WalkResult::interrupt()
                                                 : mlir::WalkResult::advance();
  };
  return program.walk(find).wasInterrupted();
}

double floatAt(StringRef bytes, size_t at, ElementType element) {
  if (element.partBytes() == sizeof(float))
    return support::endian::read<float>(&bytes.data()[at], endianness::native);
  return element.readFloat(&bytes.data()[at]).convertToDouble();
}

/// With `mayRound`, floats must agree in half their bits, counted from the larger of the number and
/// its like: a sum that cancels is as uncertain as those that do not.
std::optional<std::string> findOutlier(StringRef wanted, StringRef given, ElementType element,
                                       bool mayRound) {
  if (wanted == given)
    return std::nullopt;
  if (wanted.size() != given.size())
    return "has another size";
  if (element.isInteger())
    return formatv("differs in element {0}",
                   (llvm::mismatch(wanted, given).first - wanted.begin()) / element.bytes);
  size_t width = element.partBytes();
  double typical = 0;
  for (size_t at = 0; at < wanted.size(); at += width)
    if (double number = floatAt(wanted, at, element); std::isfinite(number))
      typical += std::abs(number) / wanted.size() * width;
  double share = mayRound ? std::exp2(APFloat::semanticsPrecision(element.semantics()) / -2.0) : 0;
  for (size_t at = 0; at < wanted.size(); at += width) {
    double right = floatAt(wanted, at, element), number = floatAt(given, at, element);
    bool agrees = std::isnan(right) ? std::isnan(number)
                  : std::isinf(right)
                      ? number == right
                      : std::abs(number - right) <= share * std::max(std::abs(right), typical);
    if (!agrees)
      return formatv("has {0:E8} for {1:E8} in element {2}", number, right, at / element.bytes);
  }
  return std::nullopt;
}

} // namespace

Results::Results(Profiler &profiler, mlir::ModuleOp source, Callee &untuned)
    : profiler(profiler), source(source),
      mayRound(!profiler.request.compiler.codegen.strictFP && hasFloats(source)) {
  for (const Array *output : outputsOf(untuned))
    expected.push_back(check::dataOf(*output).bytes.str());
}

SmallVector<Array *> Results::outputsOf(Callee &kernel) const {
  SmallVector<Array *> outputs;
  for (auto [array, operand] : zip_equal(kernel.results, profiler.entry.results))
    outputs.emplace_back(&array)->extendFrom(operand.valueBits);
  for (auto [array, operand] : zip_equal(kernel.arguments, profiler.entry.arguments))
    if (operand.isWritten())
      outputs.emplace_back(&array)->extendFrom(operand.valueBits);
  return outputs;
}

const reference::Outcome *Results::askInterpreter() {
  int64_t numbers = 0;
  for (const Array &argument : profiler.arguments)
    numbers += argument.size();
  if (numbers > kMostNumbers)
    return nullptr;
  if (!outcome) {
    check::Trial trial(profiler.session, profiler.entry, {});
    trial.options.maxSteps = kMostSteps;
    outcome = reference::interpret(trial.findEntry(source),
                                   map_to_vector(profiler.arguments, check::dataOf), trial.options);
  }
  return outcome->fault || outcome->fragile ? nullptr : &*outcome;
}

std::optional<Mismatch> Results::check(Callee &kernel) {
  for (auto [number, wanted, output] : enumerate(expected, outputsOf(kernel))) {
    reference::Data given = check::dataOf(*output);
    std::optional<std::string> outlier =
        findOutlier(wanted, given.bytes, output->element(), mayRound);
    if (!outlier)
      continue;
    std::string subject = formatv("output {0} ", number);
    const reference::Outcome *right = askInterpreter();
    if (!right)
      return Mismatch{subject + *outlier, !mayRound};
    if (std::optional<std::string> difference = findDifference(right->outputs[number], given))
      return Mismatch{subject + *difference};
  }
  return std::nullopt;
}

} // namespace pleat::tune
