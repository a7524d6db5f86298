// A matrix is a vector with two or more scalable dimensions. It fits no number of registers, so it
// lies in the machine's matrix tiles, or else in memory.

#ifndef PLEAT_REGISTERS_MATRIX_MATRIX_H
#define PLEAT_REGISTERS_MATRIX_MATRIX_H

#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pleat::registers {

/// Leaves only vectors with at most one scalable dimension, and tags the streaming functions.
mlir::LogicalResult lowerMatrices(mlir::ModuleOp module, const CodegenOptions &options);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_MATRIX_MATRIX_H
