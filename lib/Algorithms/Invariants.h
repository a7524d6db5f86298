#ifndef PLEAT_LIB_ALGORITHMS_INVARIANTS_H
#define PLEAT_LIB_ALGORITHMS_INVARIANTS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Gives a stage of its own to work that a stage would repeat, and that no hoisting could take out
/// of its innermost loop: a costly formula that is the same for every row, such as the source
/// column of a resized image; a vector that every row of a reduction reads with a stride; and the
/// tables of a reduction's lookups.
void tabulateInvariants(Program &program, const CodegenOptions &options);

/// Gives a reduction that would read a constant across its layout, as a depthwise convolution does
/// its filter, a copy that lies along the lanes.
void layOutConstants(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_INVARIANTS_H
