// Measures the largest error of each math function, and fails if one is over its bound.

#include "Oracle.h"
#include "Screen.h"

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

  std::vector<T> apply(const Function &function, ArrayRef<Case<T>> cases) const {
    if (!kernel)
      return runOnCases<T>(function, flags, cases);
    std::vector<T> all;
    std::array<Block<T>, 3> operands{};
    Block<T> results;
    while (!cases.empty()) {
      size_t count = std::min(cases.size(), results.size());
      for (auto [lane, each] : enumerate(cases.take_front(count)))
        for (auto [block, value] : zip(operands, each))
          block[lane] = value;
      (*kernel)(operands.data(), results);
      all.insert(all.end(), results.begin(), results.begin() + count);
      cases = cases.drop_front(count);
    }
    return all;
  }

  StringRef flags;
  /// Null on a GPU.
  const Kernel<T> *kernel;
  double worstError = 0;
  Case<T> worstCase{};
  T worstResult = 0;
};

template <typename T>
void trySample(const Function &function, MutableArrayRef<Trial<T>> trials) {
  Oracle<T> oracle(function);
  std::vector<Case<T>> all = sampleCases<T>(function, samples, seed);
  std::vector<std::vector<T>> results;
  for (const Trial<T> &trial : trials)
    results.push_back(trial.apply(function, all));
  for (auto [number, each] : enumerate(all)) {
    oracle.evaluate(each);
    for (auto [trial, result] : zip(trials, results))
      trial.record(each, result[number], oracle);
  }
}

bool isForGpu(StringRef flags) { return flags.contains("vulkan"); }

/// MPFR would take days, so it judges only the results that may be the worst so far.
void tryEveryInput(const Function &function, MutableArrayRef<Trial<float>> trials) {
  constexpr double kResolution = 0.001;
  Screen screen(function);
  Oracle<float> oracle(function);
  Block<float> x;
  Block<float> y;
  for (uint64_t first = 0; first < uint64_t{1} << 32; first += x.size() * stride) {
    for (uint32_t i = 0; i < x.size(); ++i)
      x[i] = std::bit_cast<float>(static_cast<uint32_t>(first) + i);
    screen.evaluate(x);
    for (Trial<float> &trial : trials) {
      (*trial.kernel)(&x, y);
      if (std::isinf(trial.worstError) || screen.clears(y, trial.worstError + kResolution))
        continue;
      for (size_t i = 0; i < x.size(); ++i)
        if (screen.suspects(i, y[i], trial.worstError + kResolution)) {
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
    kernels.push_back(isForGpu(flags) ? std::vector<Kernel<T>>()
                                      : compileKernels<T>(functions, flags, kNativeBits));
  outs() << formatv("\n| {0}, ULP  | {1:$[ | ]} |\n", kTypeName<T>,
                    make_range(columns.begin(), columns.end()));
  bool passed = true;
  for (auto [index, function] : enumerate(functions)) {
    std::vector<Trial<T>> trials;
    trials.reserve(kernels.size());
    for (auto [flags, compiled] : zip(columns, kernels))
      trials.push_back({flags, compiled.empty() ? nullptr : &compiled[index]});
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
  if (everyInput && any_of(variants, isForGpu))
    fail("--all needs a CPU target");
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
