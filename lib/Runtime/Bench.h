#ifndef PLEAT_RUNTIME_BENCH_H
#define PLEAT_RUNTIME_BENCH_H

#include "Runtime/Commands.h"
#include "Runtime/Kernel.h"

namespace pleat {

/// Makes that many calls, and gives their time in seconds.
using TimedCalls = llvm::function_ref<llvm::Expected<double>(int64_t)>;

/// Calls for about `seconds`, in batches that are long enough to time, and at least three. Tells
/// `onBatch` of the calls and the seconds of each.
llvm::Error sampleCalls(TimedCalls call, double seconds,
                        llvm::function_ref<void(int64_t, double)> onBatch);

double medianOf(std::vector<double> samples);

/// Fails if the request's code would run where it cannot be timed.
llvm::Error checkHasClock(const Request &request);

/// The request's inputs, and random ones for the rest.
llvm::Expected<std::vector<Array>> argumentsToTime(const Request &request, const Signature &entry,
                                                   mlir::ModuleOp program);

} // namespace pleat

#endif // PLEAT_RUNTIME_BENCH_H
