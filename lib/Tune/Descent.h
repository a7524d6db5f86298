// Which plan to time next for one group.
//
// What has won so far is a partial plan, the pins. A step pins one more setting to one of its
// alternatives, and the cost model fills in the rest. So a new method comes with the tile that
// suits it, and nothing here knows a setting by its name.

#ifndef PLEAT_LIB_TUNE_DESCENT_H
#define PLEAT_LIB_TUNE_DESCENT_H

#include "Plan/Plan.h"

#include "llvm/ADT/StringSet.h"

namespace pleat::tune {

class Descent {
public:
  /// The most promising pins that were not given before, where `best` is the plan to beat.
  std::optional<Plan> next(const Plan &best);

  /// Notes a whole plan. False if it was noted before, as different pins may come to the same.
  bool isNew(const Plan &plan) { return seen.insert(printPlan(plan)).second; }

  /// Goes on from `won`, which came to `plan`.
  void adopt(Plan won, const Plan &plan);

  Plan pins;

private:
  struct Step;

  void listSteps(const Plan &plan, llvm::ArrayRef<size_t> path, std::vector<Step> &steps) const;

  llvm::StringSet<> given, seen;
  /// How often each value of each setting was tried, beside whatever other pins.
  llvm::StringMap<int> attempts;
};

} // namespace pleat::tune

#endif // PLEAT_LIB_TUNE_DESCENT_H
