#ifndef PLEAT_LIB_EMIT_LOOKUPS_H
#define PLEAT_LIB_EMIT_LOOKUPS_H

#include "Emit/Emitter.h"

namespace pleat::schedule {

/// Gives `roots` with each formula that `findLookups` finds looked up already.
llvm::SmallVector<const Node *> emitLookups(Emitter &emitter, Var lane,
                                            llvm::ArrayRef<const Node *> roots);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_LOOKUPS_H
