// Recognises attention, however it is spelled: a product, a softmax along its columns, and a
// product of that. With the stages between them put in place, the last must be
//
//     out = f(sum over key of  exp(score - peak) * value,  total)
//
// where `peak` is the highest score of a row, and `total` the sum of its exponentials.

#ifndef PLEAT_LIB_ANALYSIS_SOFTMAXPRODUCTS_H
#define PLEAT_LIB_ANALYSIS_SOFTMAXPRODUCTS_H

#include "Analysis/Lifetimes.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

struct SoftmaxProduct {
  size_t stageCount;
  /// The first product, in the loops of the second. Its one store has the score.
  Stage scores;
  /// The sum of `weight` times `value`. Its stores may read the placeholder `total`.
  Stage values;
  /// Slowest first.
  llvm::SmallVector<Var> rows, columns;
  Var key;
  const Node *query, *keyFactor, *weight, *value, *total;
  /// Where the peak starts, and the op that raises it.
  const Node *peakStart, *raise;
};

/// Of the first few of `stages`, whose temporaries nothing else reads.
std::optional<SoftmaxProduct> findSoftmaxProduct(Program &program, llvm::ArrayRef<Stage> stages,
                                                 const Lifetimes &lifetimes,
                                                 const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_SOFTMAXPRODUCTS_H
