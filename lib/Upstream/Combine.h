#ifndef PLEAT_UPSTREAM_COMBINE_H
#define PLEAT_UPSTREAM_COMBINE_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pleat {

/// One step of a reduction. Unlike `vector::makeArithReduction`, it applies only the listed folds.
mlir::Value foldedCombination(mlir::OpBuilder &b, mlir::Location loc,
                              mlir::vector::CombiningKind kind, mlir::Value left, mlir::Value right,
                              mlir::arith::FastMathFlagsAttr flags = {});

} // namespace pleat

#endif // PLEAT_UPSTREAM_COMBINE_H
