#include "Runtime/Bench.h"

#include "Runtime/Arguments.h"
#include "Runtime/Emulator.h"
#include "Runtime/Vulkan/Devices.h"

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
