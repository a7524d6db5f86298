#ifndef PLEAT_SUPPORT_SIZES_H
#define PLEAT_SUPPORT_SIZES_H

#include "mlir/IR/PatternMatch.h"

namespace pleat {

/// Rewrites the sizes of results to those of the operands that they follow from.
void populateSizePatterns(mlir::RewritePatternSet &patterns);

} // namespace pleat

#endif // PLEAT_SUPPORT_SIZES_H
