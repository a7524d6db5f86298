// Chooses which dimension of each temporary lies along memory.
//
// A stage's lanes run where its sources make them cheapest, and its result follows the lanes. So a
// chain of NCHW convolutions keeps its activations channels-last, and a transposition between two
// stages is at most a copy.

#ifndef PLEAT_LIB_PLAN_CPU_LAYOUTS_H
#define PLEAT_LIB_PLAN_CPU_LAYOUTS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// The one of `loops` along which the largest source of `stage` is contiguous, if there is one.
Var followSources(Program &program, const Stage &stage, llvm::ArrayRef<Var> loops);

/// Also puts the loops of each stage in the order of the memory that they walk.
void chooseLayouts(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_LAYOUTS_H
