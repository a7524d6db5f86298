#ifndef PLEAT_SUPPORT_REGIONS_H
#define PLEAT_SUPPORT_REGIONS_H

#include "mlir/IR/PatternMatch.h"

namespace pleat {

/// Replaces `op` by the one block of `region`, and its results by what that block yields.
inline void spliceRegion(mlir::Operation *op, mlir::Region &region) {
  mlir::IRRewriter rewriter(op);
  mlir::Operation *end = region.front().getTerminator();
  rewriter.inlineBlockBefore(&region.front(), op);
  rewriter.replaceOp(op, end->getOperands());
  rewriter.eraseOp(end);
}

} // namespace pleat

#endif // PLEAT_SUPPORT_REGIONS_H
