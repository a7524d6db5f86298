// Two kinds of reduction that a plain nest would leave on one thread or in one lane.

#ifndef PLEAT_LIB_EMIT_CPU_REDUCTIONS_H
#define PLEAT_LIB_EMIT_CPU_REDUCTIONS_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// Gives each thread a part of a long reduction that has few results, and combines the parts in
/// order. False, with nothing emitted, for any other stage.
bool emitSplitReduction(Emitter &emitter, const Stage &stage);

/// Emits a long search, such as an argmax, whose accumulators change only where a test holds.
/// Vectors apply the test to many points at once, and only where it holds somewhere are those
/// points visited, in order. So ties and NaNs go as the source says. False for any other stage.
bool emitSearch(Emitter &emitter, const Stage &stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_REDUCTIONS_H
