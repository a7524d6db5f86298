#ifndef PLEAT_LIB_EMIT_CPU_SCAN_H
#define PLEAT_LIB_EMIT_CPU_SCAN_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Scan.h"

namespace pleat::schedule {

void emitScan(Emitter &emitter, const Scan &scan, const PlannedScan &planned);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_SCAN_H
