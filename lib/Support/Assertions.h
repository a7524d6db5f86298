// The marks that the checks leave for later steps.

#ifndef PLEAT_SUPPORT_ASSERTIONS_H
#define PLEAT_SUPPORT_ASSERTIONS_H

#include "llvm/ADT/StringRef.h"

namespace pleat {

/// On a `cf.assert`: all that could do harm if it fails goes through an `arith.select` on its
/// condition. So the failure must be reported, but need not stop anything.
constexpr llvm::StringLiteral kProtectedTag = "pleat.protected";

/// On a `cf.assert` that fails with `Status::OutOfMemory`.
constexpr llvm::StringLiteral kOutOfMemoryTag = "pleat.out_of_memory";

/// On an op that Pleat has made, until the checks: it and all in it stay in range.
constexpr llvm::StringLiteral kTrustedTag = "pleat.trusted";

/// On a vector transfer: none of its indices is negative.
constexpr llvm::StringLiteral kStartsInsideTag = "pleat.starts_inside";

} // namespace pleat

#endif // PLEAT_SUPPORT_ASSERTIONS_H
