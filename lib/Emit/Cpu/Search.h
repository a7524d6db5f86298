#ifndef PLEAT_LIB_EMIT_CPU_SEARCH_H
#define PLEAT_LIB_EMIT_CPU_SEARCH_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Methods.h"

namespace pleat::schedule {

void emitSearch(Emitter &emitter, const Search &search);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_SEARCH_H
