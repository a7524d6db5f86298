// Chooses the method of a stage: a nest, a blocked product, a coded product or a search.

#ifndef PLEAT_LIB_PLAN_CPU_METHODS_H
#define PLEAT_LIB_PLAN_CPU_METHODS_H

#include "Plan/Cpu/CodedProduct.h"
#include "Plan/Cpu/Nest.h"
#include "Plan/Cpu/Product.h"
#include "Plan/Report.h"

#include <variant>

namespace pleat::schedule {

/// A long reduction, such as an argmax, whose accumulators change only where `test` holds. Vectors
/// apply the test to many points at once, and only where it holds somewhere are those points
/// visited, in order. So ties and NaNs go as the source says.
struct Search {
  Stage stage;
  const Node *test;
  /// Each step tests so many vectors, of so many lanes times `vscale`.
  int64_t vectors, lanes;
  Workload work;
  double cycles = 0;
};

/// A stage with all that its plan says.
using PlannedStage = std::variant<Nest, Product, CodedProduct, Search>;

inline const Stage &stageOf(const PlannedStage &planned) {
  return std::visit([](const auto &each) -> const Stage & { return each.stage; }, planned);
}

/// Its loops must have names.
PlannedStage planStage(const Planning &planning, const Stage &stage, Choices &choices);

/// For people.
StageReport describe(const Planning &planning, const PlannedStage &planned);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_METHODS_H
