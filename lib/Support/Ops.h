// Questions about ops, and ways to replace them, that many stages share.

#ifndef PLEAT_SUPPORT_OPS_H
#define PLEAT_SUPPORT_OPS_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace pleat {

bool isConstant(mlir::Value value);
bool isScalable(mlir::Type type);
/// Of integers, or their remainder.
bool isDivision(mlir::Operation *op);
/// Whether the arithmetic `op` traps on some operands.
bool mayTrap(mlir::Operation *op);

/// Whether the type of an operand or a result of `op` is `wanted`.
bool touches(mlir::Operation *op, llvm::function_ref<bool(mlir::Type)> wanted);

/// Whether `test` holds of `root` or an op below it. Only ops of the type that it takes are tried.
template <typename Test>
bool anyOp(mlir::Operation *root, Test test) {
  using Op = llvm::function_traits<Test>::template arg_t<0>;
  return root->walk([&](Op op) { return mlir::WalkResult(mlir::failure(test(op))); })
      .wasInterrupted();
}

/// The block arguments and results below `root`.
llvm::SmallVector<mlir::Value> collectValues(mlir::Operation *root);

/// The values that `region` uses and does not define.
llvm::SetVector<mlir::Value> findCaptured(mlir::Region &region);

/// The `vector.mask` around `op`, whose results stand for those of `op`, or else `op` itself.
mlir::Operation *withItsMask(mlir::Operation *op);
/// That op, and the mask or null.
std::pair<mlir::Operation *, mlir::Value> getRootAndMask(mlir::Operation *op);

/// Gives the users of `op` other values, and erases it.
void replaceOp(mlir::Operation *op, mlir::ValueRange values);
inline void replaceOp(mlir::Operation *op, mlir::Operation *other) {
  replaceOp(op, other->getResults());
}

/// Moves the regions of `op` to a copy before it, which has other operands and results.
mlir::Operation *rebuild(mlir::Operation *op, mlir::ValueRange operands, mlir::TypeRange results);

/// Replaces `op` by the one block of `region`, and its results by what that block yields.
void spliceRegion(mlir::Operation *op, mlir::Region &region);

} // namespace pleat

#endif // PLEAT_SUPPORT_OPS_H
