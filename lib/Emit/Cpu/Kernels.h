// Divides a program's stages into kernels, each a band or a single stage, and emits them in order.

#ifndef PLEAT_LIB_EMIT_CPU_KERNELS_H
#define PLEAT_LIB_EMIT_CPU_KERNELS_H

#include "Emit/Emitter.h"
#include "Emit/Outline.h"

namespace pleat::schedule {

/// Also gives the temporaries memory. Without `outliner`, every kernel stays in its place.
void emitProgram(Emitter &emitter, Outliner *outliner);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_KERNELS_H
