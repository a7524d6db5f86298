// Rough costs, in cycles for one register's worth of work. Only their ratios matter.

#ifndef PLEAT_LIB_FORMULA_COST_H
#define PLEAT_LIB_FORMULA_COST_H

#include "Formula/Stage.h"
#include "Support/Elements.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// What a function such as `exp` costs.
constexpr int kMathCost = 20;

inline int64_t countLineElements(const Target &target, mlir::Type element) {
  return target.cacheLineBytes / bytesOf(element);
}

int costOf(mlir::OperationName op);

/// The arithmetic and the loads of formulas.
int costOf(llvm::ArrayRef<const Node *> roots);

double estimateCycles(const Stage &stage, const Target &target);

/// The same estimate, as an index to evaluate at run time.
Index cyclesAtRunTime(Program &program, const Stage &stage, const Target &target);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_COST_H
