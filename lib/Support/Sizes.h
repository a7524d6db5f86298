#ifndef PLEAT_SUPPORT_SIZES_H
#define PLEAT_SUPPORT_SIZES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace pleat {

/// The size of a dimension, times `vscale` if it is scalable.
mlir::Value createVectorSize(mlir::ImplicitLocOpBuilder &b, mlir::VectorType type, size_t dim);

} // namespace pleat

#endif // PLEAT_SUPPORT_SIZES_H
