// Keeps LLVM's time in proportion to the program.

#ifndef PLEAT_BACKEND_EFFORT_H
#define PLEAT_BACKEND_EFFORT_H

#include "llvm/ADT/Any.h"
#include "llvm/ADT/StringRef.h"

namespace llvm {
class Module;
} // namespace llvm

namespace pleat {

/// False for a pass whose time would grow much faster than the `unit` of code that it is given.
bool isWorthRunning(llvm::StringRef pass, const llvm::Any &unit);

/// Selects instructions the quick way in long functions that only pass values on to others.
void hurryThroughGlue(llvm::Module &module);

} // namespace pleat

#endif // PLEAT_BACKEND_EFFORT_H
