// What `CodegenOptions::onGroup` is told.

#ifndef PLEAT_LIB_PLAN_REPORT_H
#define PLEAT_LIB_PLAN_REPORT_H

#include "Plan/Plan.h"

#include "mlir/IR/Location.h"

namespace pleat {

struct StageReport {
  /// The places of the ops that it computes, last first.
  llvm::SmallVector<mlir::Location> ops;
  /// As `printLoops` gives them. Empty for loops that no formula describes.
  std::string loops;
  /// What does the work, such as `vpmaddwd on 8 x i32`. May be empty.
  std::string instruction;
  /// Why some of it uses no vectors. Empty if all does.
  std::string whyScalar;
};

/// Stages that are planned as one, and computed together.
struct GroupReport {
  /// As `printFormula` gives it, and its digest. Empty where no plan applies.
  std::string formula, key;
  Plan plan;
  llvm::SmallVector<StageReport, 1> stages;
  /// What the cost model expects of one run on one core. It takes a dynamic size for 1024.
  double cycles = 0;
};

/// What a group did in one call of the program.
struct GroupProfile {
  GroupReport report;
  /// How often it ran. The other figures are sums over those runs.
  double calls = 0;
  double seconds = 0;
  double operations = 0;
  /// Of the memory that it reads or writes, with each element counted once in a run.
  double bytes = 0;
};

struct Profile {
  /// Of a whole call, which also runs what lies outside all groups.
  double seconds = 0;
  /// In the order in which they were emitted.
  std::vector<GroupProfile> groups;
};

} // namespace pleat

#endif // PLEAT_LIB_PLAN_REPORT_H
