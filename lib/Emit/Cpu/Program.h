// Emits a program's fusion groups in order, and gives their temporaries memory.

#ifndef PLEAT_LIB_EMIT_CPU_PROGRAM_H
#define PLEAT_LIB_EMIT_CPU_PROGRAM_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Groups.h"

namespace pleat::schedule {

/// Unless `mayOutline`, a group leaves its function only if that is crowded.
void emitGroups(Emitter &emitter, llvm::MutableArrayRef<Group> groups, bool mayOutline);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_PROGRAM_H
