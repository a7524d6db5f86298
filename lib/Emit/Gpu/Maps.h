// Stages with no reduction.

#ifndef PLEAT_LIB_EMIT_GPU_MAPS_H
#define PLEAT_LIB_EMIT_GPU_MAPS_H

#include "Emit/Emitter.h"

namespace pleat::schedule::grid {

void launchMap(Emitter &emitter, const Stage &stage);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_MAPS_H
