#include "Runtime/Progress.h"

#include "Driver/Pipeline.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr std::chrono::duration<double> kPatience(0.5);
/// A larger file is known to take long before any time has passed.
constexpr uint64_t kLargeBytes = 1 << 20;
/// Beside the stages: parse, translate, optimize, emit and link.
constexpr size_t kOtherPhases = 5;
/// Parse and emit.
constexpr size_t kOtherPhasesOfGpu = 2;

} // namespace

Progress::Progress(StringRef file, const Target &target)
    : phaseCount(
          count_if(pipeline(), [&](const PipelineStage &stage) { return stage.serves(target); }) +
          (target.device ? kOtherPhasesOfGpu : kOtherPhases)) {
  uint64_t bytes = 0;
  isLarge = !sys::fs::file_size(file, bytes) && bytes > kLargeBytes;
}

void Progress::show(StringRef phase) {
  if (std::exchange(isShown, false))
    errs() << "\r\033[K";
  phases += !phase.empty();
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  // Only the first of a session's compilations is followed.
  if (phase.empty() || std::cmp_greater(phases, phaseCount) || !errs().is_displayed() ||
      (!isLarge && elapsed < kPatience))
    return;
  errs() << formatv("[{0}/{1}] {2} ({3:F1} s so far) ", phases, phaseCount, phase, elapsed.count());
  isShown = true;
}

} // namespace pleat
