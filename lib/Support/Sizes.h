#ifndef PLEAT_SUPPORT_SIZES_H
#define PLEAT_SUPPORT_SIZES_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/PatternMatch.h"

namespace pleat {

/// Rewrites the sizes of results to those of the operands that they follow from.
void populateSizePatterns(mlir::RewritePatternSet &patterns);

/// The size of a dimension, times `vscale` if it is scalable.
mlir::Value createVectorSize(mlir::ImplicitLocOpBuilder &b, mlir::VectorType type, size_t dim);

} // namespace pleat

#endif // PLEAT_SUPPORT_SIZES_H
