#ifndef PLEAT_RUNTIME_CALLEE_H
#define PLEAT_RUNTIME_CALLEE_H

#include "Plan/Report.h"
#include "Runtime/Array.h"

namespace pleat {

/// One compiled function with its operands, in this process or on a device.
class Callee {
public:
  Callee() = default;
  Callee(const Callee &) = delete;
  Callee &operator=(const Callee &) = delete;
  virtual ~Callee() = default;

  /// Leaves the results, and what it wrote to the arguments.
  virtual llvm::Error call() = 0;
  /// From here on, each call that is timed starts from the updated arguments as they are now.
  virtual llvm::Error rememberStates(const Signature &signature) = 0;
  /// Makes that many calls, and gives their seconds by the clock of what ran them.
  virtual llvm::Expected<double> time(int64_t calls) = 0;
  /// What the groups did in each of the calls that were timed last, unless `Probes` counted that.
  virtual std::optional<Profile> takeProfile(size_t groups, int64_t calls, double seconds) {
    return std::nullopt;
  }
  /// The most bytes in a second that a device reads and writes, if it copies about so many.
  virtual llvm::Expected<double> measureCopyRate(double bytes) { return 0; }
  /// `other` is another build of the same function, with operands of the same sizes.
  virtual void swapOperands(Callee &other) {}
  /// How many threads its largest loops get, if it was compiled for `most`.
  virtual int64_t countThreads(int64_t most) const { return 0; }

  std::vector<Array> arguments;
  std::vector<Array> results;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_CALLEE_H
