#include "Runtime/Bench.h"

#include "Runtime/Arguments.h"
#include "Runtime/Emulator.h"
#include "Runtime/Vulkan/Launcher.h"

#include <chrono>

using namespace llvm;

namespace pleat {
namespace {

/// A sample is a batch of calls that takes at least this long, so that the clock's cost is lost.
constexpr double kSampleSeconds = 1e-4;
constexpr int kFewestSamples = 3;
/// Of each dynamic dimension of random arguments.
constexpr int64_t kBenchSize = 256;

} // namespace

Expected<double> timeCalls(Kernel &kernel, int64_t calls) {
  // A state that drifted would make each call another one, or a cache run full.
  int64_t batch = kernel.remembersStates() ? 1 : calls;
  std::chrono::duration<double> taken{};
  for (int64_t done = 0; done < calls; done += batch) {
    kernel.rewind();
    auto start = std::chrono::steady_clock::now();
    for (int64_t call = 0; call < batch; ++call)
      if (Error error = kernel.call())
        return error;
    taken += std::chrono::steady_clock::now() - start;
  }
  return taken.count();
}

Error sampleCalls(TimedCalls call, double seconds, function_ref<void(int64_t, double)> onBatch) {
  int64_t batch = 1;
  auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  auto hasTime = [&] { return std::chrono::steady_clock::now() < end; };
  for (int samples = 0; hasTime() || samples < kFewestSamples;) {
    Expected<double> taken = call(batch);
    if (!taken)
      return taken.takeError();
    // A device may have nothing to do in any number of calls.
    if (*taken < kSampleSeconds && hasTime()) {
      batch *= 2;
      continue;
    }
    ++samples;
    onBatch(batch, *taken);
  }
  return Error::success();
}

double medianOf(std::vector<double> samples) {
  auto middle = samples.begin() + std::ssize(samples) / 2;
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

Error checkHasClock(const Request &request) {
  const Target &target = request.compiler.codegen.target;
  if (target.device && request.compiler.codegen.profile)
    return createStringError("cannot time the groups of a program on a GPU; 'pleat bench' times a "
                             "whole call, and 'pleat explain' ranks the groups by their cost");
  if (request.device && request.device->timestampBits == 0)
    return createStringError("cannot time code on " + request.device->name() + ": it has no clock");
  if (!request.device && needsEmulator(target, request.vectorBits))
    return createStringError("cannot time code for " + target.triple +
                             " on this machine; an emulator's times mean nothing");
  return Error::success();
}

Expected<std::vector<Array>> argumentsToTime(const Request &request, const Signature &entry,
                                             mlir::ModuleOp program) {
  return completeArguments(request, entry, program,
                           {.dynamicSize = kBenchSize, .notesSizes = true});
}

} // namespace pleat
