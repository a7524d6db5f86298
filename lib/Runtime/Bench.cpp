#include "Runtime/Bench.h"

#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;

namespace pleat {
namespace {

/// A sample is a batch of calls that takes at least this long, so that the clock's cost is lost.
constexpr double kSampleSeconds = 1e-4;
constexpr std::chrono::milliseconds kTotalTime(500);
constexpr size_t kFewestSamples = 3;

std::string formatTime(double seconds) {
  if (seconds >= 1)
    return llvm::formatv("{0:F3} s", seconds);
  return seconds >= 1e-3 ? llvm::formatv("{0:F3} ms", 1e3 * seconds).str()
                         : llvm::formatv("{0:F3} us", 1e6 * seconds).str();
}

} // namespace

llvm::Expected<double> timeCalls(Kernel &kernel, int64_t calls) {
  auto start = std::chrono::steady_clock::now();
  for (int64_t call = 0; call < calls; ++call)
    if (llvm::Error error = kernel.call())
      return error;
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

llvm::Error benchmark(const Subject &subject, Work work, raw_ostream &os) {
  // The first call pays for page faults and for starting the threads.
  if (llvm::Error error = subject.call(1).takeError())
    return error;
  std::vector<double> samples;
  int64_t batch = 1;
  int64_t calls = 0;
  auto end = std::chrono::steady_clock::now() + kTotalTime;
  auto hasTime = [&] { return std::chrono::steady_clock::now() < end; };
  while (hasTime() || samples.size() < kFewestSamples) {
    llvm::Expected<double> seconds = subject.call(batch);
    if (!seconds)
      return seconds.takeError();
    // A device may have nothing to do in any number of calls.
    if (*seconds < kSampleSeconds && hasTime()) {
      batch *= 2;
      continue;
    }
    calls += batch;
    samples.push_back(*seconds / static_cast<double>(batch));
  }
  llvm::sort(samples);
  double median = samples[samples.size() / 2];
  double bytes = 0;
  for (const Array &array : llvm::concat<const Array>(subject.arguments, subject.results))
    bytes += static_cast<double>(array.bytes().size());

  os << "@" << subject.name << ": " << formatTime(median) << " (median of " << calls
     << " calls; best " << formatTime(samples.front()) << ")";
  if (median > 0 && work.floatOps + work.integerOps > 0)
    os << llvm::formatv(work.floatOps >= work.integerOps ? ", {0:F2} GFLOP/s" : ", {0:F2} GOP/s",
                        std::max(work.floatOps, work.integerOps) / median / 1e9);
  if (median > 0)
    os << llvm::formatv(", {0:F2} GB/s", bytes / median / 1e9);
  os << "\n";
  return llvm::Error::success();
}

} // namespace pleat
