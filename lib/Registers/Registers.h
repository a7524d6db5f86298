#ifndef PLEAT_REGISTERS_REGISTERS_H
#define PLEAT_REGISTERS_REGISTERS_H

#include "pleat/Target/Target.h"

namespace mlir {
class OpPassManager;
class Operation;
class RewritePatternSet;
} // namespace mlir

namespace pleat {

/// Leaves only those vector ops that convert to LLVM one to one: elementwise ops, row extracts and
/// inserts, and shuffles, reductions and memory accesses of 1-D vectors.
void buildRegistersPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// The benefit of our patterns, which are tried first.
constexpr unsigned kBeforeUpstream = 10;

/// Lowers contractions and masked reductions where upstream's lowering has gaps or reorders.
void populateReductionPatterns(mlir::RewritePatternSet &patterns, const CodegenOptions &options);

/// Lowers 2-D transposes with power-of-two sides to networks of shuffles.
void populateTransposePatterns(mlir::RewritePatternSet &patterns);

/// Rewrites accesses of several rows, or of strided memory, to ones that upstream can lower.
void populateMemoryPatterns(mlir::RewritePatternSet &patterns);

/// LLVM packs vectors of integers such as i1, i4 or i24, but pads each such element of an array to
/// a power of two of bytes. Makes all accesses below `root` agree with the arrays.
void widenNarrowAccesses(mlir::Operation *root);

} // namespace pleat

#endif // PLEAT_REGISTERS_REGISTERS_H
