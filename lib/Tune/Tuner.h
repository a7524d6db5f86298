// Finds faster plans by timing them. See docs/reference/tuning.md.

#ifndef PLEAT_LIB_TUNE_TUNER_H
#define PLEAT_LIB_TUNE_TUNER_H

#include "Runtime/Profile.h"

namespace pleat::tune {

/// All the groups of a program that have one formula, with the best plan that is known for them.
struct Finding {
  const GroupReport *report;
  /// In one call of the program. Zero for what was not timed.
  double seconds = 0, untunedSeconds = 0;
  /// Whether it takes enough time to be tuned, or has a plan of its own.
  bool matters = true;
};

/// One for each formula that leaves a choice, in the program's order.
std::vector<Finding> listFindings(llvm::ArrayRef<GroupReport> groups);

struct TunerOptions {
  double budgetSeconds;
  /// The plans to start from. May be null.
  std::shared_ptr<PlanBook> start;
  /// Names a group for people.
  std::function<std::string(const GroupReport &)> describe;
  /// Is given the best plans, the costliest group first: at the start, after each gain and at the
  /// end.
  std::function<llvm::Error(llvm::ArrayRef<Finding>)> keep;
  /// Gets a line of JSON for each plan that is timed.
  llvm::raw_ostream &trials;
};

/// `source` is the program that `profiler` has read. Progress goes to standard error. A plan that
/// fails or gives wrong results is reported and passed over, and makes this fail at the end.
llvm::Error search(Profiler &profiler, mlir::ModuleOp source, const TunerOptions &options);

} // namespace pleat::tune

#endif // PLEAT_LIB_TUNE_TUNER_H
