#ifndef PLEAT_DIALECT_LANES_VSCALE_H
#define PLEAT_DIALECT_LANES_VSCALE_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::lanes {

/// Refuses the ops of `vector` that upstream verifies although their shapes do not agree, as when a
/// dimension scales in one operand and not in another.
mlir::LogicalResult checkShapes(mlir::Operation *root);

/// Gives every scalable vector a fixed size, for a machine whose registers have `vectorBits`.
/// vscale is their number of 128-bit blocks, unless the program asks one of `setters` for a length.
mlir::LogicalResult fixVscale(mlir::ModuleOp module, int vectorBits,
                              llvm::ArrayRef<llvm::StringLiteral> setters);

} // namespace pleat::lanes

#endif // PLEAT_DIALECT_LANES_VSCALE_H
