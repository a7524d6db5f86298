#ifndef PLEAT_SUPPORT_DEADOPS_H
#define PLEAT_SUPPORT_DEADOPS_H

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace pleat {

/// Erases the ops under `root` that nothing needs, and those that only they needed.
inline void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace pleat

#endif // PLEAT_SUPPORT_DEADOPS_H
