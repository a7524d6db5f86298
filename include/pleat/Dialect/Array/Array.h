// The `array` dialect: sorts, scatters, scans and the other ops on tensors that a row of the
// `compute` table cannot define. docs/reference/dialects/array.md describes them.

#ifndef PLEAT_DIALECT_ARRAY_ARRAY_H
#define PLEAT_DIALECT_ARRAY_ARRAY_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "pleat/Dialect/Array/ArrayDialect.h.inc"
#include "pleat/Dialect/Array/ArrayEnums.h.inc"

namespace pleat::array {

/// Whether the ops take elements of `type`.
bool isNumber(mlir::Type type);

/// The type that sums of `element` are computed in: `f32` for a narrower float.
mlir::Type getWorkingType(mlir::Type element);

/// In `along` of a scatter: the axis follows no dimension of the updates.
constexpr int64_t kNoDimension = -1;

} // namespace pleat::array

#define GET_OP_CLASSES
#include "pleat/Dialect/Array/ArrayOps.h.inc"

#endif // PLEAT_DIALECT_ARRAY_ARRAY_H
