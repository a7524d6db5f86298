// What `CodegenOptions::onGroup` is told, and what a profile adds to it.

#ifndef PLEAT_LIB_PLAN_REPORT_H
#define PLEAT_LIB_PLAN_REPORT_H

#include "Plan/Plan.h"
#include "Support/Kernels.h"

#include "mlir/IR/Location.h"
#include "mlir/IR/Types.h"

namespace pleat {

/// How a tile passes between the invocations of a GPU.
struct TileReport {
  std::string summary, picture;
  /// The turns that shared memory takes because accesses meet in a bank.
  int64_t conflicts = 0;
};

struct StageReport {
  /// The places of the ops that it computes, last first.
  llvm::SmallVector<mlir::Location> ops;
  /// As `printLoops` gives them. Empty for loops that no formula describes.
  std::string loops;
  /// What does the work, such as `vpmaddwd on 8 x i32`. May be empty.
  std::string instruction;
  /// Why some of it uses no vectors. Empty if all does.
  std::string whyScalar;
  std::vector<TileReport> tiles;
};

/// Stages that are planned as one, and computed together.
struct GroupReport {
  /// As `printFormula` gives it, and its digest. Empty where no plan applies.
  std::string formula, key;
  Plan plan;
  llvm::SmallVector<StageReport, 1> stages;
  /// What the cost model expects of one run on one core. It takes a dynamic size for 1024.
  double cycles = 0;

  // `emitGroup` fills in the rest.

  /// The type of most of its arithmetic, or of the integers that this starts from. May be null.
  mlir::Type arithmetic;
  bool sumsIntegerProducts = false;
  /// The op that holds its code. It is only to be used while `onGroup` runs.
  mlir::Operation *parent = nullptr;
};

/// The rate that bounds a group on this machine.
struct Roof {
  /// A type of arithmetic, or a level of memory. Empty if no roof is known.
  std::string name;
  bool isBandwidth = false;
  /// Operations or bytes in a second.
  double rate = 0;
};

/// What a group did in one call of the program.
struct GroupProfile {
  GroupReport report;
  /// How often it ran. The other figures are sums over those runs.
  double calls = 0;
  /// Without the groups that run inside it. Of several threads that run it, the busiest counts.
  double seconds = 0;
  double operations = 0;
  /// Of the memory that it reads or writes, with each element counted once in a run.
  double bytes = 0;
  /// Whether a run is so short that reading the clock blurs its time.
  bool isRough = false;
  Roof roof;
};

struct Profile {
  /// Of a whole call, which also runs what lies outside all groups.
  double seconds = 0;
  /// What reading the clock added to a call. It is left out of all other times.
  double clockSeconds = 0;
  /// The quickest of all the calls that were timed.
  double bestSeconds = 0;
  int64_t calls = 0;
  int64_t threads = 1;
  /// In the order in which they were emitted.
  std::vector<GroupProfile> groups;
};

} // namespace pleat

#endif // PLEAT_LIB_PLAN_REPORT_H
