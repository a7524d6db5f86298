// What the stages tell each other about kernels.

#ifndef PLEAT_SUPPORT_KERNELS_H
#define PLEAT_SUPPORT_KERNELS_H

#include "llvm/ADT/StringRef.h"

namespace pleat {

/// On a `gpu.func` that may be given one buffer for two of its arguments.
constexpr llvm::StringLiteral kMayAliasTag = "pleat.may_alias";

/// On the module: for each kernel that takes one more buffer than it was outlined with, an array of
/// that buffer's size and a string of the constants at its start.
constexpr llvm::StringLiteral kWorkspacesTag = "pleat.workspaces";

/// With `CodegenOptions::profile`, the code of a group lies between calls of these two functions,
/// which the host defines. The second is given the group's number, its operations and its bytes.
constexpr llvm::StringLiteral kEnterGroup = "pleat.probe.enter", kLeaveGroup = "pleat.probe.leave";

/// A larger array is better kept in a buffer than by one invocation.
constexpr int64_t kMaxPrivateBytes = 256;

} // namespace pleat

#endif // PLEAT_SUPPORT_KERNELS_H
