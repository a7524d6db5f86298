// Divides a program into fusion groups, and plans the launches of each.

#ifndef PLEAT_LIB_PLAN_GPU_GROUPPLAN_H
#define PLEAT_LIB_PLAN_GPU_GROUPPLAN_H

#include "Analysis/Lifetimes.h"
#include "Plan/Gpu/AttentionPlan.h"
#include "Plan/Gpu/MapPlan.h"
#include "Plan/Gpu/RowPlan.h"
#include "Plan/Report.h"

#include <variant>

namespace pleat::schedule::grid {

struct StagePlan {
  std::variant<MapPlan, RowPlan, ProductPlan> method;
  /// Of a reduction.
  Cut cut;
  /// If set, this is launched instead where a dynamic number of `rows` is at most one.
  std::shared_ptr<StagePlan> forOneRow;
  Index rows;
};

/// Several stages in one launch.
struct JointPlan {
  RowPlan rows;
  /// It is launched if an invocation's trips are at most `kMaxIterations` where `isBusy` is at
  /// least zero, and at most `idleTrips` elsewhere.
  Index isBusy;
  int64_t idleTrips;
};

struct GroupPlan {
  llvm::ArrayRef<Stage> stages;
  Temporaries temporaries;
  std::optional<JointPlan> joint;
  std::optional<AttentionPlan> fused;
  /// What is launched where neither of those is. A stage that does nothing has none.
  std::vector<StagePlan> separate;
  GroupReport report;
};

/// Gives the program's stages the form that is planned.
void prepareStages(Program &program, const CodegenOptions &options, bool areLaunched);

StagePlan planStage(const Planner &planner, const Stage &stage);

/// Fails, with an error, if a plan that `options` give is illegal.
mlir::FailureOr<std::vector<GroupPlan>> planGroups(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_GROUPPLAN_H
