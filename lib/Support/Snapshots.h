#ifndef PLEAT_SUPPORT_SNAPSHOTS_H
#define PLEAT_SUPPORT_SNAPSHOTS_H

#include "llvm/ADT/StringRef.h"

namespace pleat {

/// On a `bufferization.to_tensor` that shows no later store to its buffer. The stages after `load`
/// take every one so; this tells the interpreter too.
constexpr llvm::StringLiteral kSnapshotTag = "pleat.snapshot";

} // namespace pleat

#endif // PLEAT_SUPPORT_SNAPSHOTS_H
