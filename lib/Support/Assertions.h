// The marks that a `cf.assert` may carry from one stage to another.

#ifndef PLEAT_SUPPORT_ASSERTIONS_H
#define PLEAT_SUPPORT_ASSERTIONS_H

#include "llvm/ADT/StringRef.h"

namespace pleat {

/// All that could do harm if it fails goes through an `arith.select` on its condition. So the
/// failure must be reported, but need not stop anything.
constexpr llvm::StringLiteral kProtectedTag = "pleat.protected";

/// On a `cf.assert` that fails with `Status::OutOfMemory`.
constexpr llvm::StringLiteral kOutOfMemoryTag = "pleat.out_of_memory";

} // namespace pleat

#endif // PLEAT_SUPPORT_ASSERTIONS_H
