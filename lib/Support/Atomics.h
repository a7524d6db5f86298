#ifndef PLEAT_SUPPORT_ATOMICS_H
#define PLEAT_SUPPORT_ATOMICS_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pleat {

/// Replaces `op` by an update that spells its kind out in a body.
void spellOutUpdate(mlir::memref::AtomicRMWOp op);

/// Computes the body of `op` ahead, from a guess of the element, and tries again until the guess
/// was right. What is left in the update is a comparison and a choice.
void hoistUpdate(mlir::memref::GenericAtomicRMWOp op);

} // namespace pleat

#endif // PLEAT_SUPPORT_ATOMICS_H
