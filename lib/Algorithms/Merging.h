// Reductions in a form whose parts can be computed apart, and merged in any order.

#ifndef PLEAT_LIB_ALGORITHMS_MERGING_H
#define PLEAT_LIB_ALGORITHMS_MERGING_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

using Nodes = llvm::SmallVector<const Node *>;

/// If it can merge, the accumulators start from identities, and the stores bring in the source's
/// start values. Otherwise the stage is the source's, and its order must be kept.
struct MergingStage {
  Stage stage;
  /// `merged` joins the accumulators with those of another part, for which `others` stand.
  Nodes others, merged;

  bool canMerge() const { return !merged.empty(); }
  Nodes merge(Program &program, llvm::ArrayRef<const Node *> left,
              llvm::ArrayRef<const Node *> right) const;
  /// Makes each step merge `terms` into the accumulators.
  void setTerms(Program &program, llvm::ArrayRef<const Node *> terms);
  Nodes getInits() const;
  Nodes getUpdates() const;
};

MergingStage makeMerging(Program &program, const Stage &stage, const CodegenOptions &options);

/// Gives each argmax that keeps its best value by a maximum a form that can merge.
void separateSearches(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_MERGING_H
