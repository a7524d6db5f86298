#ifndef PLEAT_RUNTIME_BENCH_H
#define PLEAT_RUNTIME_BENCH_H

#include "Runtime/Kernel.h"
#include "Runtime/Work.h"

namespace pleat {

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
