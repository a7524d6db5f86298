// Emits a stage as a nest of loops around a register tile.

#ifndef PLEAT_LIB_EMIT_CPU_NEST_H
#define PLEAT_LIB_EMIT_CPU_NEST_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Nest.h"

namespace pleat::schedule {

/// Its buffers must all have memory.
void emitNest(Emitter &emitter, const Nest &nest);

/// Emits a copy that a plan implies, such as the packing of a factor. Nobody can set the plan of a
/// copy: it is the cheapest, on one thread.
void emitCopy(Emitter &emitter, const Stage &stage);

/// The same for a stage that runs before any call, and whose buffer becomes a constant.
void emitConstant(Emitter &emitter, const Stage &stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_NEST_H
