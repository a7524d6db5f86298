// Emits one register tile of a stage, with the loops of its reduction.

#ifndef PLEAT_LIB_EMIT_CPU_TILE_H
#define PLEAT_LIB_EMIT_CPU_TILE_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Nest.h"

namespace pleat::schedule {

/// Each parallel loop of `tile` must have the extent that `plan` gives it: all are unrolled.
void emitTile(Emitter &emitter, const Stage &tile, const Tile &plan);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_TILE_H
