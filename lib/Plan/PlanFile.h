// Files of plans, which `pleat tune` writes and people edit. See docs/reference/tuning.md.
//
//     {"version": 1, "plans": [
//       {"about": "...", "target": "x86_64 znver3 256-bit", "formula": "0f3a...", "plan": {...}}]}

#ifndef PLEAT_LIB_PLAN_PLANFILE_H
#define PLEAT_LIB_PLAN_PLANFILE_H

#include "Plan/Plan.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace pleat {

/// The text of an error is whole: it has the place, the word `error` and the line.
llvm::Expected<PlanBook> readPlans(llvm::StringRef path);

void printPlans(const PlanBook &book, llvm::raw_ostream &os);

/// Warns, once, of the entries that no group has taken.
void warnOfUnusedPlans(PlanBook &book, const Target &target, mlir::MLIRContext *context);

} // namespace pleat

#endif // PLEAT_LIB_PLAN_PLANFILE_H
