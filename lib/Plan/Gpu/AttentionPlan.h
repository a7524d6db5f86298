// Two products around a softmax in one launch. A workgroup takes some rows through all the keys, a
// block at a time, and scales its sums down whenever a block raises the peak of their row. The
// scores and the weights of a block exist only in shared memory.

#ifndef PLEAT_LIB_PLAN_GPU_ATTENTIONPLAN_H
#define PLEAT_LIB_PLAN_GPU_ATTENTIONPLAN_H

#include "Analysis/SoftmaxProducts.h"
#include "Plan/Gpu/ProductPlan.h"

namespace pleat::schedule::grid {

struct AttentionPlan {
  SoftmaxProduct form;
  /// The columns of the first are a block of keys, and so is the one slab of the second, whose
  /// left factor is not fetched. The second has the `tiles`.
  ProductPlan scoring, weighing;
  /// Who takes the exponential of which scores, and where those lie before.
  ThreadLayout owners;
  Swizzle scores;
  /// It is launched where these are all at least zero.
  Guards suits;

  int64_t countRowOwners() const { return scoring.invocations() / scoring.rows.size(); }
};

/// Whether the device has room for the smallest tiles, and there may be enough rows for them.
bool isWorthFusing(Program &program, const Limits &limits, const SoftmaxProduct &form);

AttentionPlan planAttention(const Planner &planner, const SoftmaxProduct &form);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_ATTENTIONPLAN_H
