// Times Pleat's math beside glibc's libmvec and SLEEF, on the same vectors and operands.

#include "Kernels.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>
#include <cmath>
#include <functional>
#include <random>

using namespace llvm;
using namespace pleat::measure;

namespace {

cl::OptionCategory category("Options");
cl::list<std::string> names(cl::Positional, cl::desc("[function...]"), cl::cat(category));
cl::opt<bool> avx2("avx2", cl::desc("Use AVX2, even if there is AVX-512"), cl::cat(category));
cl::opt<unsigned> rounds("rounds", cl::desc("Keep the best of this many rounds"), cl::init(500),
                         cl::cat(category));

enum Contender : uint8_t { Pleat, Libmvec, Sleef, PleatPrecise, SleefPrecise, Contenders };

/// The best time of each, in ns an element. Turns alternate, so that noise falls on all alike.
std::array<double, Contenders> race(const std::array<std::function<void()>, Contenders> &runs,
                                    size_t elements) {
  constexpr int kRepeats = 8;
  std::array<double, Contenders> best;
  best.fill(INFINITY);
  for (unsigned round = 0; round < std::max(1U, rounds.getValue()); ++round)
    for (size_t i = 0; i < runs.size(); ++i) {
      auto start = std::chrono::steady_clock::now();
      for (int repeat = 0; repeat < kRepeats; ++repeat)
        runs[i]();
      std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
      best[i] = std::min(best[i], time.count() / static_cast<double>(kRepeats * elements));
    }
  return best;
}

template <typename T, int Bits>
void *findInLibmvec(const Function &function) {
  StringRef isa = Bits == 512 ? "e" : Bits == 256 ? "d" : "b";
  return findSymbol("libmvec.so.1", "_ZGV" + isa + "N" + Twine(Bits / 8 / sizeof(T)) +
                                        std::string(function.ordinary.size(), 'v') + "_" +
                                        function.cName + (sizeof(T) == 4 ? "f" : ""));
}

template <typename T, int Bits>
void benchmark(std::vector<Function> functions, const std::string &flags) {
  std::erase_if(functions, [](const Function &each) { return !findInLibmvec<T, Bits>(each); });
  if (functions.empty())
    fail("libmvec has none of these functions");
  auto fast = compileKernels<T>(functions, flags + " --math=fast", Bits);
  auto precise = compileKernels<T>(functions, flags + " --math=precise", Bits);
  outs() << formatv("\n{0} on {1} bits, ns an element\n\n", kTypeName<T>, Bits)
         << "| op      | Pleat | libmvec | SLEEF | libmvec / Pleat | Pleat precise | SLEEF u10 |\n"
         << "|---------|------:|--------:|------:|----------------:|--------------:|----------:|\n";
  std::array<double, Contenders> logSums{};
  auto printRow = [](StringRef name, const std::array<double, Contenders> &ns) {
    outs() << formatv(
        "| {0,-7} | {1,5:F3} | {2,7:F3} | {3,5:F3} | {4,15:F2} | {5,13:F3} | {6,9:F3} |\n", name,
        ns[Pleat], ns[Libmvec], ns[Sleef], ns[Libmvec] / ns[Pleat], ns[PleatPrecise],
        ns[SleefPrecise]);
  };
  for (size_t index = 0; index < functions.size(); ++index) {
    const Function &function = functions[index];
    std::array<Block<T>, 2> operands;
    Block<T> result;
    std::mt19937_64 random(index);
    for (auto [range, block] : zip(function.ordinary, operands))
      for (T &value : block)
        value = static_cast<T>(std::uniform_real_distribution(range.low, range.high)(random));
    auto library = [&](void *symbol) {
      if (!symbol)
        fail("SLEEF has no " + function.cName);
      const T *second = function.ordinary.size() == 2 ? operands[1].data() : nullptr;
      return [&, symbol, second] {
        applyToVectors<T, Bits>(symbol, operands[0].data(), second, result.data(), result.size());
      };
    };
    auto ns = race({[&] { fast[index](operands.data(), result); },
                    library(findInLibmvec<T, Bits>(function)),
                    library(findInSleef<T>(function.cName, Bits, {"_u35", "_u10", "_u15"})),
                    [&] { precise[index](operands.data(), result); },
                    library(findInSleef<T>(function.cName, Bits, {"_u10", "_u15"}))},
                   result.size());
    printRow(function.op, ns);
    for (auto [sum, time] : zip(logSums, ns))
      sum += std::log(time);
  }
  for (double &sum : logSums)
    sum = std::exp(sum / static_cast<double>(functions.size()));
  printRow("geomean", logSums);
}

template <int Bits>
void benchmarkBothTypes(const std::string &flags) {
  benchmark<float, Bits>(selectFunctions(names), flags);
  benchmark<double, Bits>(selectFunctions(names), flags);
}

} // namespace

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Times Pleat's math beside libmvec and SLEEF\n");
  if (!avx2)
    benchmarkBothTypes<kNativeBits>("");
  else if (kNativeBits >= 256)
    benchmarkBothTypes<std::min(kNativeBits, 256)>("--cpu x86-64-v3");
  else
    fail("this machine has no AVX2");
  return 0;
}
