#ifndef PLEAT_RUNTIME_ARGUMENTS_H
#define PLEAT_RUNTIME_ARGUMENTS_H

#include "Runtime/Array.h"

namespace pleat {

/// Reads one `.npy` file for each argument of `function`, and checks that they suit it.
llvm::Expected<std::vector<Array>> readArguments(const Signature &function,
                                                 llvm::ArrayRef<std::string> paths);

/// Floats from -1 to 1 and integers from 0 to 3, the same on every run. With `areWhole`, the floats
/// are whole numbers from -3 to 3.
llvm::Expected<std::vector<Array>> randomArguments(const Signature &function, int64_t dynamicSize,
                                                   bool areWhole = false);

} // namespace pleat

#endif // PLEAT_RUNTIME_ARGUMENTS_H
