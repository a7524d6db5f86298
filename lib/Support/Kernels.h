// What the stages for a GPU tell each other about its kernels.

#ifndef PLEAT_SUPPORT_KERNELS_H
#define PLEAT_SUPPORT_KERNELS_H

#include "llvm/ADT/StringRef.h"

namespace pleat {

/// On a `gpu.func` that may be given one buffer for two of its arguments.
constexpr llvm::StringLiteral kMayAliasTag = "pleat.may_alias";

} // namespace pleat

#endif // PLEAT_SUPPORT_KERNELS_H
