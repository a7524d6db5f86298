// Which names may stand for one buffer, and what is done through them.

#ifndef PLEAT_DISPATCH_ALIASES_H
#define PLEAT_DISPATCH_ALIASES_H

#include "mlir/IR/Operation.h"

namespace pleat::dispatch {

/// On an argument, or on the `memref.get_global` of a constant.
constexpr llvm::StringLiteral kReadOnlyTag = "pleat.read_only";

/// Whether `op` gives a cast or a view of its first operand.
bool isAlias(mlir::Operation *op);
/// Whether `op` gives another name to a buffer that it uses.
bool passesOn(mlir::Operation *op);
/// The value that `memref` is a cast or a view of.
mlir::Value rootOf(mlir::Value memref);
bool isReadOnly(mlir::Value memref);

struct Usage {
  bool reads = false;
  bool writes = false;
};

/// What the ops below `scope` may do to a buffer.
Usage findUsage(mlir::Value buffer, mlir::Operation *scope);

/// Whether a store of `launch` could pass between `buffer` and another of the `captured` ones.
bool mayAlias(mlir::Operation *launch, mlir::Value buffer, llvm::ArrayRef<mlir::Value> captured);

/// One value that `scf` ops pass around: the operands that set it, and the values that show it.
struct Channel {
  llvm::SmallVector<mlir::OpOperand *> sources;
  llvm::SmallVector<mlir::Value> values;
};

llvm::SmallVector<Channel> channelsOf(mlir::Operation *op);

} // namespace pleat::dispatch

#endif // PLEAT_DISPATCH_ALIASES_H
