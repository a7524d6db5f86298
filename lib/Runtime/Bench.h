#ifndef PLEAT_RUNTIME_BENCH_H
#define PLEAT_RUNTIME_BENCH_H

#include "Runtime/Kernel.h"

namespace pleat {

/// The size that `randomArguments` gives each dynamic dimension.
constexpr int64_t kBenchSize = 256;

/// Floats from -1 to 1 and integers from 0 to 3, the same on every run.
llvm::Expected<std::vector<Array>> randomArguments(const Signature &function);

/// The arithmetic that one call does in its linalg ops and vector contractions.
struct Work {
  double floatOps = 0;
  double integerOps = 0;
};

/// Counts in the source program. Gives no work where that depends on more than shapes.
Work countWork(mlir::ModuleOp program, const Signature &function, llvm::ArrayRef<Array> arguments);

/// A function that is ready to be called.
struct Subject {
  llvm::StringRef name;
  /// Makes that many calls, and gives their time in seconds.
  std::function<llvm::Expected<double>(int64_t)> call;
  llvm::ArrayRef<Array> arguments;
  llvm::ArrayRef<Array> results;
};

/// Calls the subject again and again, and prints its time and rates.
llvm::Error benchmark(const Subject &subject, Work work, llvm::raw_ostream &os);

/// By this machine's clock.
llvm::Expected<double> timeCalls(Kernel &kernel, int64_t calls);

} // namespace pleat

#endif // PLEAT_RUNTIME_BENCH_H
