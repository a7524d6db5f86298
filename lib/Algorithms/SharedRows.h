// Joins the stages that work on the same rows, as those of a softmax or a normalization do.
//
// Each becomes a pass over one row. All passes have the rows as their parallel loops, and their
// columns as reduction loops. A pass with no accumulators stores an element for each column, which
// the later ones compute again. Any other result they load, with the indices of its store.

#ifndef PLEAT_LIB_ALGORITHMS_SHAREDROWS_H
#define PLEAT_LIB_ALGORITHMS_SHAREDROWS_H

#include "Algorithms/Merging.h"

namespace pleat::schedule {

/// A pass for each of the first few of `stages`. There are none, or at least two.
llvm::SmallVector<MergingStage, 1> shareRows(Program &program, llvm::ArrayRef<Stage> stages,
                                             const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_SHAREDROWS_H
