#ifndef PLEAT_LIB_FUSION_COMPOSITES_H
#define PLEAT_LIB_FUSION_COMPOSITES_H

#include "mlir/IR/PatternMatch.h"

namespace pleat::schedule {

/// Rewrites `op` with `linalg.generic`, if it is a softmax, a pack or unpack by tiles of dynamic
/// size, a `tensor.generate`, or a scalar op applied to whole tensors. A `tensor.reshape` of static
/// shapes becomes a collapse and an expansion.
void decomposeComposite(mlir::RewriterBase &rewriter, mlir::Operation *op);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_COMPOSITES_H
