#ifndef PLEAT_DIALECT_COMPUTE_PASSES_H
#define PLEAT_DIALECT_COMPUTE_PASSES_H

#include "pleat/Dialect/Compute/Compute.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace pleat::compute {

/// Replaces `op` by a `linalg.generic`. An abstract `outs` is materialized, and for a reduction
/// filled with its identity.
void lowerToLinalg(mlir::RewriterBase &rewriter, ComputeOp op);

/// Replaces `op` by `scf.for` loops over tiles. There is one size for each loop; 0, or none, leaves
/// a loop whole. The reduction loops are innermost, and carry the partial results of one tile.
llvm::LogicalResult tile(mlir::RewriterBase &rewriter, ComputeOp op, llvm::ArrayRef<int64_t> sizes);

/// `--pleat-lower-compute`. It costs nothing where the dialect is not loaded.
std::unique_ptr<mlir::Pass> createLowerComputePass();

/// Makes that and `--pleat-tile-compute` available by name.
void registerComputePasses();

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_PASSES_H
