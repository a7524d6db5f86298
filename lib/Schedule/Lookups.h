// A formula whose lanes differ only in four bits has sixteen values. Where it is costly, as when
// 4-bit weights are scaled in half precision, it is computed for all sixteen outside the loop, and
// each lane picks its own with a byte shuffle. The values are exactly those of the formula.

#ifndef PLEAT_LIB_SCHEDULE_LOOKUPS_H
#define PLEAT_LIB_SCHEDULE_LOOKUPS_H

#include "Schedule/Emitter.h"

namespace pleat::schedule {

/// Gives `roots` with each such formula looked up already.
llvm::SmallVector<const Node *> emitLookups(Emitter &emitter, Var lane,
                                            llvm::ArrayRef<const Node *> roots);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_LOOKUPS_H
