// A scan, such as a cumulative sum, is a loop in which each step needs the one before. Its order
// is kept: the lanes take different rows, and the rows' elements are transposed into them.

#ifndef PLEAT_LIB_EMIT_CPU_SCANS_H
#define PLEAT_LIB_EMIT_CPU_SCANS_H

#include "Emit/Emitter.h"
#include "Fusion/RaiseScan.h"

namespace pleat::schedule {

/// The row loop that is best run across the lanes. Null if plain loops would do as well.
Var chooseScanLanes(Program &program, const Scan &scan);

void emitScan(Emitter &emitter, const Scan &scan, Var laneLoop);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_SCANS_H
