#ifndef PLEAT_TOSA_LOWER_H
#define PLEAT_TOSA_LOWER_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// Leaves no `tosa` op, or fails with an error for each that cannot be compiled.
mlir::LogicalResult lowerTosa(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_TOSA_LOWER_H
