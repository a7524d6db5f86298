// Measures the largest error of each math function, and fails if one is over its bound.

#include "Oracle.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <bit>
#include <cmath>

using namespace llvm;
using namespace pleat::measure;

namespace {

cl::OptionCategory category("Options");
cl::list<std::string> names(cl::Positional, cl::desc("[function...]"), cl::cat(category));
cl::opt<bool> everyInput("all", cl::desc("Also try all 2^32 inputs of each unary f32 function"),
                         cl::cat(category));
cl::opt<unsigned> samples("samples", cl::desc("Random cases for each function and type"),
                          cl::init(10000), cl::cat(category));
cl::opt<unsigned> seed("seed", cl::desc("Seed of the random cases"), cl::init(1),
                       cl::cat(category));
cl::opt<unsigned> onlyBits("bits", cl::desc("Only f32 or only f64"), cl::value_desc("32|64"),
                           cl::cat(category));
cl::opt<bool> showCases("worst", cl::desc("Print the operands of each largest error"),
                        cl::cat(category));
cl::list<std::string> variants("flags", cl::cat(category),
                               cl::desc("Flags of `pleat compile`, once for each column (default: "
                                        "both modes, for this machine and for plain x86-64)"));

/// One function, compiled in one way.
template <typename T>
struct Trial {
  void record(const Case<T> &operands, T result, Oracle<T> &oracle) {
    if (double error = oracle.errorOf(result); error > worstError) {
      worstError = error;
      worstCase = operands;
      worstResult = result;
    }
  }

  Kernel<T> kernel;
  double worstError = 0;
  Case<T> worstCase{};
  T worstResult = 0;
};

template <typename T>
void trySample(const Function &function, MutableArrayRef<Trial<T>> trials) {
  Oracle<T> oracle(function);
  std::vector<Case<T>> all = sampleCases<T>(function, samples, seed);
  std::array<Block<T>, 3> operands{};
  std::vector<Block<T>> results(trials.size());
  for (ArrayRef<Case<T>> rest = all; !rest.empty();) {
    ArrayRef<Case<T>> cases = rest.take_front(operands[0].size());
    rest = rest.drop_front(cases.size());
    for (auto [lane, each] : enumerate(cases))
      for (auto [block, value] : zip(operands, each))
        block[lane] = value;
    for (auto [trial, result] : zip(trials, results))
      trial.kernel(operands.data(), result);
    for (auto [lane, each] : enumerate(cases)) {
      oracle.evaluate(each);
      for (auto [trial, result] : zip(trials, results))
        trial.record(each, result[lane], oracle);
    }
  }
}

/// Whether `result` may be more than `limit` ULP from `truth`. It has no branch, so it vectorizes.
bool isSuspect(float result, double truth, double limit, bool exact) {
  constexpr uint64_t kExponentField = uint64_t{0x7ff} << 52;
  auto best = static_cast<float>(truth);
  double binade = std::bit_cast<double>(std::bit_cast<uint64_t>(truth) & kExponentField);
  double unit = std::min(std::max(binade, 0x1p-126), 0x1p127) * 0x1p-23;
  int close = int{std::abs(result - truth) <= limit * unit} &
              int{std::signbit(result) == std::signbit(best)};
  int same = int{std::bit_cast<uint32_t>(result) == std::bit_cast<uint32_t>(best)};
  int bothNaN = int{std::isnan(result)} & int{std::isnan(best)};
  return !(bothNaN | (exact ? same : close | (same & int{std::isinf(best)})));
}

/// MPFR would take hours, so SLEEF's f64 functions screen the results, and MPFR judges each one
/// that might be the worst so far.
void tryEveryInput(const Function &function, MutableArrayRef<Trial<float>> trials) {
  constexpr size_t kCount = kBlockBytes / sizeof(float);
  constexpr double kResolution = 0.001;
  bool reciprocal = function.op == "rsqrt";
  void *reference =
      findInSleef<double>(reciprocal ? "sqrt" : function.cName, kNativeBits, {"_u10", "_u15", ""});
  if (!reference)
    fail("SLEEF has no " + function.cName);
  Oracle<float> oracle(function);
  Block<float> x;
  Block<float> y;
  std::vector<double> truth(kCount);
  for (uint64_t first = 0; first < uint64_t{1} << 32; first += kCount) {
    for (size_t i = 0; i < kCount; ++i)
      truth[i] = x[i] = std::bit_cast<float>(static_cast<uint32_t>(first + i));
    applyToVectors<double, kNativeBits>(reference, truth.data(), nullptr, truth.data(), kCount);
    if (reciprocal)
      for (double &root : truth)
        root = 1 / root;
    for (Trial<float> &trial : trials) {
      trial.kernel(&x, y);
      auto suspect = [&, exact = function.exact](size_t i) {
        return isSuspect(y[i], truth[i], trial.worstError + kResolution, exact);
      };
      int suspects = 0;
      for (size_t i = 0; i < kCount; ++i)
        suspects += suspect(i);
      for (size_t i = 0; suspects && i < kCount && std::isfinite(trial.worstError); ++i)
        if (suspect(i)) {
          oracle.evaluate({x[i]});
          trial.record({x[i]}, y[i], oracle);
        }
    }
  }
}

/// Prints a table for one type, and returns whether all is within bounds.
template <typename T>
bool sweep(ArrayRef<Function> functions, ArrayRef<std::string> columns) {
  if (onlyBits != 0 && onlyBits != 8 * sizeof(T))
    return true;
  std::vector<std::vector<Kernel<T>>> kernels;
  for (const std::string &flags : columns)
    kernels.push_back(compileKernels<T>(functions, flags, kNativeBits));
  outs() << formatv("\n| {0}, ULP  | {1:$[ | ]} |\n", kTypeName<T>,
                    make_range(columns.begin(), columns.end()));
  bool passed = true;
  for (auto [index, function] : enumerate(functions)) {
    std::vector<Trial<T>> trials;
    for (const std::vector<Kernel<T>> &compiled : kernels)
      trials.push_back({compiled[index]});
    trySample<T>(function, trials);
    if constexpr (std::is_same_v<T, float>)
      if (everyInput && function.ordinary.size() == 1)
        tryEveryInput(function, trials);
    outs() << formatv("| {0,-9} |", function.op);
    for (auto [trial, flags] : zip(trials, columns)) {
      bool within = trial.worstError <= (StringRef(flags).contains("precise") ? 1 : 3.5);
      passed &= within;
      outs() << format(" %.2f%s", std::ceil(trial.worstError * 100) / 100, within ? "" : " OVER");
      if (!within || showCases) {
        outs() << " at";
        for (T operand : ArrayRef(trial.worstCase).take_front(function.ordinary.size()))
          outs() << format(" %a", operand);
        outs() << format(" = %a", trial.worstResult);
      }
      outs() << " |";
    }
    (outs() << "\n").flush();
  }
  return passed;
}

} // namespace

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Measures the errors of Pleat's math against MPFR\n");
  if (!is_contained({0U, 32U, 64U}, onlyBits))
    fail("--bits must be 32 or 64");
  std::vector<std::string> columns(variants.begin(), variants.end());
  if (columns.empty())
    columns = {"--math=fast", "--math=precise", "--cpu x86-64 --math=fast",
               "--cpu x86-64 --math=precise"};
  std::vector<Function> functions = selectFunctions(names);
  bool passed = sweep<float>(functions, columns);
  passed &= sweep<double>(functions, columns);
  return passed ? 0 : 1;
}
