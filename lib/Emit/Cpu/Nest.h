// Emits the loops of one stage that is not a contraction.

#ifndef PLEAT_LIB_EMIT_CPU_NEST_H
#define PLEAT_LIB_EMIT_CPU_NEST_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// Threads, blocks, vectorizes and unrolls `stage`, whose buffers must all have memory.
void emitNest(Emitter &emitter, Stage stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_NEST_H
