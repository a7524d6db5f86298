// Pleat's own small rewrites, for where upstream's are unsound or come only in a bundle.

#ifndef PLEAT_UPSTREAM_RULES_H
#define PLEAT_UPSTREAM_RULES_H

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace pleat::upstream {

/// Whether `op` is of one of Pleat's dialects, whose folders need no place on the list.
inline bool isOwnOp(mlir::Operation *op) {
  return llvm::is_contained({"abstract", "compute", "kernel", "lanes", "registers"},
                            op->getName().getDialectNamespace());
}

//===--- Values.cpp ---===//

/// `(x + 1) + 2` is `x + 3`, and likewise for products.
mlir::Value joinConstants(mlir::Operation *op, mlir::OpBuilder &b);
/// Correctly rounded arithmetic on constants of f32 and f64, which a device then need not support.
mlir::Value computeFloat(mlir::Operation *op, mlir::OpBuilder &b);
/// An index cast of a constant, or back to where another came from without dropping a bit.
mlir::Value foldIndexCast(mlir::Operation *op, mlir::OpBuilder &b);
/// A cast that keeps every bit, to the type that the value has or has just had.
mlir::Value undoCast(mlir::Operation *op, mlir::OpBuilder &b);
/// The real or imaginary part of a number whose parts are at hand.
mlir::Value takePart(mlir::Operation *op, mlir::OpBuilder &b);
/// An element, at a constant place, of a constant or of a list of values.
mlir::Value takeElement(mlir::tensor::ExtractOp op, mlir::OpBuilder &b);
/// Rounds the quotient that rounds towards zero up or down instead.
void addRoundedDivisions(mlir::RewritePatternSet &patterns);

//===--- Sizes.cpp ---===//

/// A size that is in a type, or is an operand of the op that made the tensor or memref.
mlir::Value takeGivenSize(mlir::Operation *dim, mlir::OpBuilder &b);
mlir::Value takeRank(mlir::Operation *rank, mlir::OpBuilder &b);
/// Replaces `dim` ops by arithmetic on the sizes that theirs follow from. Tells whether any went.
bool traceSizes(llvm::ArrayRef<mlir::Operation *> dims, mlir::RewriterBase &rewriter);

//===--- Buffers.cpp ---===//

/// Moves constant operands into the type, and casts the result to the old one.
mlir::Value sharpenAllocation(mlir::Operation *op, mlir::OpBuilder &b);
mlir::Value sharpenSubview(mlir::memref::SubViewOp op, mlir::OpBuilder &b);
/// Has an op use a memref as it was before a cast that only forgot sizes or strides.
bool skipCasts(mlir::Operation *op, mlir::RewriterBase &rewriter);
bool eraseCopyOntoItself(mlir::memref::CopyOp op, mlir::RewriterBase &rewriter);

//===--- ControlFlow.cpp ---===//

bool eraseTrueAssertion(mlir::cf::AssertOp op, mlir::RewriterBase &rewriter);
bool takeKnownBranch(mlir::scf::IfOp op, mlir::RewriterBase &rewriter);
/// Drops the results that nothing uses, or that are the same on both sides.
bool pruneBranchResults(mlir::scf::IfOp op, mlir::RewriterBase &rewriter);
/// Replaces a loop of no trip or one by what it does.
bool unwrapShortLoop(mlir::scf::ForOp op, mlir::RewriterBase &rewriter);
/// Drops the carried values that never change, or that feed nothing but each other.
bool pruneCarriedValues(mlir::scf::ForOp op, mlir::RewriterBase &rewriter);

} // namespace pleat::upstream

#endif // PLEAT_UPSTREAM_RULES_H
