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
cl::opt<unsigned> stride("stride", cl::desc("With --all, try one in this many runs of 2048 inputs"),
                         cl::init(1), cl::cat(category));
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

/// A function's values, to well within a thousandth of an f32's ULP, on runs of consecutive f32.
class Screen {
public:
  explicit Screen(const Function &function)
      : exact(function.exact), reciprocal(function.op == "rsqrt"),
        reference(findInSleef<double>(reciprocal ? "sqrt" : function.cName, kNativeBits,
                                      {"_u10", "_u15", ""})) {
    if (!reference)
      fail("SLEEF has no " + function.cName);
  }

  void evaluate(const Block<float> &x, MutableArrayRef<double> truth) const {
    if (!exact && interpolate(x.front(), x.back(), truth))
      return;
    copy(x, truth.begin());
    apply(truth);
  }

private:
  void apply(MutableArrayRef<double> values) const {
    applyToVectors<double, kNativeBits>(reference, values.data(), nullptr, values.data(),
                                        values.size());
    if (reciprocal)
      for (double &root : values)
        root = 1 / root;
  }

  /// A run is so short that a cubic through four of its points nearly always does. Four more points
  /// must confirm it, or else it is refused.
  bool interpolate(double first, double last, MutableArrayRef<double> truth) const {
    constexpr std::array kPlaces{0.0, 0.25, 0.75, 1.0, 0.1, 0.43, 0.57, 0.9};
    std::array<double, kPlaces.size()> y;
    for (auto [value, place] : zip(y, kPlaces))
      value = first + (last - first) * place;
    if (!std::isfinite(first) || first == 0)
      return false;
    apply(y);
    auto same = [&](double value) {
      return value == y[0] || (std::isnan(value) && std::isnan(y[0]));
    };
    if (all_of(y, same)) {
      fill(truth, y[0]);
      return true;
    }
    // Newton's divided differences.
    std::array c{y[0], y[1], y[2], y[3]};
    for (size_t order = 1; order < c.size(); ++order)
      for (size_t i = c.size() - 1; i >= order; --i)
        c[i] = (c[i] - c[i - 1]) / (kPlaces[i] - kPlaces[i - order]);
    auto cubic = [&](double t) {
      return c[0] + t * (c[1] + (t - kPlaces[1]) * (c[2] + (t - kPlaces[2]) * c[3]));
    };
    double tolerance = 0x1p-36 * std::min(std::abs(y[0]), std::abs(y[3]));
    for (size_t i = c.size(); i < y.size(); ++i)
      if (!(std::abs(cubic(kPlaces[i]) - y[i]) <= tolerance && y[0] / y[3] > 0))
        return false;
    double step = 1.0 / static_cast<double>(truth.size() - 1);
    for (int i = 0, count = static_cast<int>(truth.size()); i < count; ++i)
      truth[i] = cubic(i * step);
    return true;
  }

  bool exact;
  bool reciprocal;
  void *reference;
};

/// MPFR would take days, so it judges only the results that may be the worst so far.
void tryEveryInput(const Function &function, MutableArrayRef<Trial<float>> trials) {
  constexpr size_t kCount = kBlockBytes / sizeof(float);
  constexpr double kResolution = 0.001;
  Screen screen(function);
  Oracle<float> oracle(function);
  Block<float> x;
  Block<float> y;
  std::vector<double> truth(kCount);
  for (uint64_t first = 0; first < uint64_t{1} << 32; first += kCount * stride) {
    for (uint32_t i = 0; i < kCount; ++i)
      x[i] = std::bit_cast<float>(static_cast<uint32_t>(first) + i);
    screen.evaluate(x, truth);
    for (Trial<float> &trial : trials) {
      trial.kernel(&x, y);
      auto suspect = [&, exact = function.exact, limit = trial.worstError + kResolution](size_t i) {
        return isSuspect(y[i], truth[i], limit, exact);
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
  if (stride == 0)
    fail("--stride must be at least 1");
  std::vector<std::string> columns(variants.begin(), variants.end());
  if (columns.empty())
    columns = {"--math=fast", "--math=precise", "--cpu x86-64 --math=fast",
               "--cpu x86-64 --math=precise"};
  std::vector<Function> functions = selectFunctions(names);
  bool passed = sweep<float>(functions, columns);
  passed &= sweep<double>(functions, columns);
  return passed ? 0 : 1;
}
