#ifndef PLEAT_RUNTIME_EMULATOR_H
#define PLEAT_RUNTIME_EMULATOR_H

#include "Driver/Compiler.h"
#include "Runtime/Array.h"

namespace pleat {

/// Calls the one function of an artifact of `Format::Jit` under qemu, and gives its results. What
/// it prints goes to standard output, and what it writes to its arguments is copied back.
llvm::Expected<std::vector<Array>> emulate(const Target &target, const Artifact &artifact,
                                           std::vector<Array> &arguments);

} // namespace pleat

#endif // PLEAT_RUNTIME_EMULATOR_H
