// Chooses which dimension of each temporary lies along memory.
//
// A stage's lanes run where its sources make them cheapest, and its result follows the lanes. So a
// chain of NCHW convolutions keeps its activations channels-last, and a transposition between two
// stages is at most a copy.

#ifndef PLEAT_LIB_PLAN_CPU_LAYOUTS_H
#define PLEAT_LIB_PLAN_CPU_LAYOUTS_H

#include "Analysis/Facts.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

/// Lays the result of `stage` along `var`, which indexes it, and makes that the innermost loop.
void placeInnermost(Program &program, Stage &stage, Buffer &result, Var var);

/// `facts` are those of the program's stages.
void chooseLayouts(const Planning &planning, llvm::ArrayRef<StageFacts> facts);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_LAYOUTS_H
