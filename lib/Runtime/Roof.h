#ifndef PLEAT_RUNTIME_ROOF_H
#define PLEAT_RUNTIME_ROOF_H

#include "Runtime/Callee.h"

namespace pleat {

/// Gives each group that did any work the roof that leaves it the least room: this machine's rate
/// of arithmetic on its type, or the bandwidth for as many bytes as one of its runs touches. Each
/// is measured now, on the profile's threads, with small programs that are compiled for `target`.
/// On a GPU, the roof is the rate at which the device of `callee` copies.
llvm::Error measureRoofs(Profile &profile, const Target &target, Callee &callee);

} // namespace pleat

#endif // PLEAT_RUNTIME_ROOF_H
