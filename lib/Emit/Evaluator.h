// Emits straight-line code for formulas whose only loop variable, if any, runs across the lanes.

#ifndef PLEAT_LIB_EMIT_EVALUATOR_H
#define PLEAT_LIB_EMIT_EVALUATOR_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// The values of `roots`: vectors, or scalars where `lane` is null.
Values evaluate(Emitter &emitter, Var lane, llvm::ArrayRef<const Node *> roots);

/// Makes `stores`, after all of their loads.
void evaluateStores(Emitter &emitter, Var lane, llvm::ArrayRef<Store> stores);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_EVALUATOR_H
