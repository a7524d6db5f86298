#ifndef PLEAT_LIB_ALGORITHMS_EPILOGUES_H
#define PLEAT_LIB_ALGORITHMS_EPILOGUES_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Gives a costly function of a short sum a stage of its own. Together, as in a depthwise
/// convolution with a SiLU, they are a longer chain of steps than a core can overlap with the next.
void separateCostlyEpilogues(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_EPILOGUES_H
