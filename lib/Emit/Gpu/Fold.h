// Reductions in a form whose parts can be computed apart, and merged in any order.

#ifndef PLEAT_LIB_EMIT_GPU_FOLD_H
#define PLEAT_LIB_EMIT_GPU_FOLD_H

#include "Emit/Gpu/Invocation.h"

namespace pleat::schedule::grid {

/// If it can be merged, the accumulators start from identities, and the stores bring in the
/// source's start values. Otherwise the stage is the source's, and its order must be kept.
struct Fold {
  Stage stage;
  /// `merged` joins the accumulators with those of another part, for which `others` stand.
  Nodes others, merged;

  bool canMerge() const { return !merged.empty(); }
  Nodes merge(Program &program, llvm::ArrayRef<const Node *> left,
              llvm::ArrayRef<const Node *> right) const;
  Nodes getInits() const;
  Nodes getUpdates() const;
};

Fold foldOf(Program &program, const Stage &stage, const CodegenOptions &options);

/// Gives each argmax that keeps its best value by a maximum a form that `foldOf` can merge.
void separateSearches(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_FOLD_H
