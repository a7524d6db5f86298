// Which points of a stage may be computed side by side, or in another order.

#ifndef PLEAT_LIB_ANALYSIS_REORDERING_H
#define PLEAT_LIB_ANALYSIS_REORDERING_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pleat::schedule {

/// An update of the form `self op term`, where `op` may be applied in any order.
struct Combiner {
  mlir::vector::CombiningKind kind;
  mlir::TypedAttr identity;
  const Node *term;
};

std::optional<Combiner> matchCombiner(const Stage &stage, const Accumulator &accumulator,
                                      const CodegenOptions &options);

/// Whether every accumulator has one.
bool hasCombiners(const Stage &stage, const CodegenOptions &options);

/// The accumulator's own op on itself and `term`, for use in another order than the source's.
const Node *combine(Program &program, const Accumulator &accumulator, const Node *term);

/// Whether every op that depends on `var` also exists on vectors.
bool isVectorizable(const Stage &stage, Var var);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_REORDERING_H
