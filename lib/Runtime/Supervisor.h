#ifndef PLEAT_RUNTIME_SUPERVISOR_H
#define PLEAT_RUNTIME_SUPERVISOR_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/Twine.h"

namespace pleat {

/// Runs `job` in a child process with a large stack, and gives its exit status. If a signal kills
/// the child, this reports what it was doing and gives 1. Call before starting any thread.
int supervise(llvm::function_ref<int()> job);

/// In the job: sets what to say if it crashes from here on. The signal's name goes between the two.
void onCrashSay(const llvm::Twine &what, const llvm::Twine &advice);
/// Lines to follow that message, whatever it is.
void onCrashNote(llvm::StringRef notes);

} // namespace pleat

#endif // PLEAT_RUNTIME_SUPERVISOR_H
