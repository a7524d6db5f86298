// What surrounds the code of each fusion group, on any target.

#ifndef PLEAT_LIB_EMIT_GROUP_H
#define PLEAT_LIB_EMIT_GROUP_H

#include "Emit/Emitter.h"
#include "Plan/Report.h"

namespace pleat::schedule {

/// Emits `body`, which computes `stages`, and reports it. Each part of a program that takes time
/// goes through here once. `stages` may be empty, where no formula describes the work.
void emitGroup(Emitter &emitter, const GroupReport &report, llvm::ArrayRef<Stage> stages,
               llvm::function_ref<void()> body);

/// For a profile, makes a group of each loop and copy in `region` that neither holds a group nor
/// lies in one. Call it when all others are emitted, and not on the functions that they became.
void timeOwnLoops(mlir::Region &region, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_GROUP_H
