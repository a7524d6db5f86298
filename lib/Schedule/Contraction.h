#ifndef PLEAT_LIB_SCHEDULE_CONTRACTION_H
#define PLEAT_LIB_SCHEDULE_CONTRACTION_H

#include "Schedule/ContractionPlan.h"
#include "Schedule/Emitter.h"

namespace pleat::schedule {

/// Emits `stage` as a blocked product with a packed right factor.
void emitContraction(Emitter &emitter, const Stage &stage, const Contraction &plan);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_CONTRACTION_H
