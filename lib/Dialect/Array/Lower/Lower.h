#ifndef PLEAT_DIALECT_ARRAY_LOWER_LOWER_H
#define PLEAT_DIALECT_ARRAY_LOWER_LOWER_H

#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pleat::array {

/// Spells each `array` op with `linalg` ops and loops on tensors. The sizes of its results follow
/// without running the loops, and what cannot go out of range is marked with `kTrustedTag`.
mlir::LogicalResult lowerArrayOps(mlir::ModuleOp module, const CodegenOptions &options);

} // namespace pleat::array

#endif // PLEAT_DIALECT_ARRAY_LOWER_LOWER_H
