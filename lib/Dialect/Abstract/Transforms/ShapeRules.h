#ifndef PLEAT_DIALECT_ABSTRACT_TRANSFORMS_SHAPERULES_H
#define PLEAT_DIALECT_ABSTRACT_TRANSFORMS_SHAPERULES_H

#include "mlir/IR/Builders.h"

namespace pleat::abstract {

/// Builds the abstract counterpart of a tensor from the operands of the op that computes it. Gives
/// null if only running the op tells.
mlir::Value buildAbstractResult(mlir::OpBuilder &builder, mlir::OpResult result);

} // namespace pleat::abstract

#endif // PLEAT_DIALECT_ABSTRACT_TRANSFORMS_SHAPERULES_H
