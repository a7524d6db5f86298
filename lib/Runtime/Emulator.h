#ifndef PLEAT_RUNTIME_EMULATOR_H
#define PLEAT_RUNTIME_EMULATOR_H

#include "Driver/Compiler.h"
#include "Runtime/Array.h"

namespace pleat {

class WeightSource;

constexpr int kDefaultVectorBits = 256;

/// Fails unless the emulator can give `target` vector registers of this length.
llvm::Error checkVectorBits(const Target &target, int bits);

/// Whether this machine lacks the instructions of `target`, or a length of vectors was asked for.
bool needsEmulator(const Target &target, std::optional<int> vectorBits);

/// Calls the one function of an artifact of `Format::Jit` under qemu, and gives its results. What
/// it prints goes to standard output, and what it writes to its arguments is copied back.
llvm::Expected<std::vector<Array>> emulate(const Target &target, std::optional<int> vectorBits,
                                           const Artifact &artifact, std::vector<Array> &arguments,
                                           const WeightSource &weights);

} // namespace pleat

#endif // PLEAT_RUNTIME_EMULATOR_H
