#ifndef PLEAT_LIB_EMIT_CPU_CONTRACTION_H
#define PLEAT_LIB_EMIT_CPU_CONTRACTION_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/ContractionPlan.h"

namespace pleat::schedule {

/// Emits `stage` as a blocked product with a packed right factor.
void emitContraction(Emitter &emitter, const Stage &stage, const Contraction &plan);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_CONTRACTION_H
