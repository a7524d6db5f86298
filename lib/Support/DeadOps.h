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

/// Erases what a lowering has replaced. Only `ops` may still use these, in any order.
inline void eraseSpent(llvm::ArrayRef<mlir::Operation *> ops,
                       llvm::ArrayRef<mlir::BlockArgument> arguments = {}) {
  for (mlir::Operation *op : ops)
    op->dropAllReferences();
  for (mlir::Operation *op : ops)
    op->erase();
  for (mlir::BlockArgument argument : arguments)
    argument.getOwner()->eraseArgument(argument.getArgNumber());
}

} // namespace pleat

#endif // PLEAT_SUPPORT_DEADOPS_H
