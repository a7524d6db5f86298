#ifndef PLEAT_RUNTIME_PROGRESS_H
#define PLEAT_RUNTIME_PROGRESS_H

#include "pleat/Target/Target.h"

#include "llvm/ADT/StringRef.h"

#include <chrono>

namespace pleat {

/// A line on standard error that follows a long compilation. Only a terminal gets it.
class Progress {
public:
  Progress(llvm::StringRef file, const Target &target);

  /// Shows that `phase` has begun. An empty name takes the line away.
  void show(llvm::StringRef phase);

private:
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  bool isLarge;
  bool isShown = false;
  int phases = 0;
  size_t phaseCount;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_PROGRESS_H
