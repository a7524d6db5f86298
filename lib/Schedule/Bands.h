// Runs neighbouring stages under the same outer loops, so that what one writes is still in cache
// when the next reads it, and their temporaries shrink to one tile.

#ifndef PLEAT_LIB_SCHEDULE_BANDS_H
#define PLEAT_LIB_SCHEDULE_BANDS_H

#include "Schedule/Emitter.h"

namespace pleat::schedule {

/// Emits all stages of the emitter's program, and gives their temporaries memory.
void emitProgram(Emitter &emitter);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_BANDS_H
