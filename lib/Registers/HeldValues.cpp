#include "Registers/Report.h"
#include "Registers/Webs.h"

using namespace mlir;

namespace pleat::registers {

MovementReport describeLayouts(Operation *root, const Webs &webs) {
  MovementReport report;
  auto add = [&](Value value, const ValueLayout &placement) {
    if (auto type = dyn_cast<VectorType>(value.getType()))
      report.held.push_back({value.getLoc(), type, placement.getLayout()});
  };
  // A walk, because the order of a map's keys differs from run to run.
  for (Value value : collectValues(root))
    if (auto found = webs.placements.find(value); found != webs.placements.end())
      add(value, found->second);
  for (const Demand &demand : webs.demands)
    if (!demand.store)
      add(demand.value, demand.placement);
  return report;
}

} // namespace pleat::registers
