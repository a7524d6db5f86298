// The only way to upstream's rewrites. None runs unless Upstream/List.cpp names it.

#ifndef PLEAT_UPSTREAM_REWRITE_H
#define PLEAT_UPSTREAM_REWRITE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir {
class LLVMTypeConverter;
class Pass;
} // namespace mlir

namespace pleat::upstream {

/// Picks the ops below a root that a rewrite starts from. What they become is rewritten too.
using Selector = llvm::function_ref<bool(mlir::Operation *)>;

/// Applies the listed folds and simplifications until none applies, and erases dead ops, in
/// near-linear time. It never changes the type of a value, and without `selects` it leaves the
/// bodies of `kernel` ops alone.
void simplify(mlir::Operation *root, Selector selects = nullptr);

/// Applies patterns of Pleat's own, and the listed folds.
void applyPatterns(mlir::Operation *root, mlir::RewritePatternSet patterns, Selector selects);

/// The groups of patterns that spell ops with simpler ones.
enum class Expansion : uint8_t {
  Affine,
  Reallocations,
  Reshapes,
  RoundedDivisions,
  Scales,
  Winograd,
};

/// Without `selects`, expands every op that these have a pattern for.
void expand(mlir::Operation *root, llvm::ArrayRef<Expansion> wanted, Selector selects = nullptr);

/// The name of each entry on the list, as `PLEAT_REWRITE_LOG` records those that apply.
std::vector<std::string> listRewrites();

//===--- Whole transforms ---===//

/// Eliminates common subexpressions.
void mergeEqualOps(mlir::Operation *root);
std::unique_ptr<mlir::Pass> createMergeEqualOpsPass();

/// Erases the private functions and globals that nothing refers to.
std::unique_ptr<mlir::Pass> createEraseUnusedSymbolsPass();

/// In a block that nothing branches to, a value may be defined by itself.
void eraseUnreachableCode(mlir::Operation *root);

/// Erases dead ops and block arguments, also those that only feed each other.
void eraseDeadCode(mlir::Operation *root);

/// Moves before `loop` the ops that do not depend on it and cannot trap.
void hoistInvariants(mlir::LoopLikeOpInterface loop);

/// Turns the `cf` branches of `region` into `scf` ops.
mlir::LogicalResult nestBranches(mlir::Region &region);

/// Replaces an `scf.forall` without results by an `scf.parallel`.
mlir::LogicalResult turnIntoParallel(mlir::Operation *forall);

/// Replaces a named `linalg` op by a `linalg.generic`.
mlir::LogicalResult generalize(mlir::Operation *named);

/// Replaces `call` by a copy of the body of `callee`, if every op of that allows it.
mlir::LogicalResult inlineCall(mlir::Operation *call, mlir::Operation *callee);

/// Spells `bufferization.dealloc` with `memref.dealloc`.
mlir::LogicalResult lowerDeallocations(mlir::ModuleOp module);

/// Cuts each vector op into the tiles that `tileOf` gives. No stage does this: it serves only the
/// pass `--pleat-unroll`.
void unrollVectors(
    mlir::Operation *root,
    llvm::function_ref<std::optional<llvm::SmallVector<int64_t>>(mlir::Operation *)> tileOf);

//===--- Dialect conversion ---===//

/// A partial dialect conversion that folds nothing.
mlir::LogicalResult convert(llvm::ArrayRef<mlir::Operation *> roots,
                            const mlir::ConversionTarget &target, mlir::RewritePatternSet patterns,
                            mlir::ConversionConfig config = {});

/// Change the types that functions, calls and unstructured branches pass.
void addCallRetyping(const mlir::TypeConverter &converter, mlir::RewritePatternSet &patterns);

/// Change the types that `scf` ops pass, and make those ops legal once they have the new ones.
void addLoopRetyping(const mlir::TypeConverter &converter, mlir::RewritePatternSet &patterns,
                     mlir::ConversionTarget &target);

/// From `scf` to `cf`.
void addBranchLowering(mlir::RewritePatternSet &patterns);

/// From `func.func` alone, or from every dialect that is left in the end, to `llvm`.
void addDeclarationLowering(const mlir::LLVMTypeConverter &converter,
                            mlir::RewritePatternSet &patterns);
void addLLVMLowering(const mlir::LLVMTypeConverter &converter, mlir::RewritePatternSet &patterns);

} // namespace pleat::upstream

#endif // PLEAT_UPSTREAM_REWRITE_H
