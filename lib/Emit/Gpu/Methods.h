// The launches that each kind of plan stands for.

#ifndef PLEAT_LIB_EMIT_GPU_METHODS_H
#define PLEAT_LIB_EMIT_GPU_METHODS_H

#include "Emit/Gpu/Invocation.h"
#include "Emit/Gpu/Launch.h"
#include "Plan/Gpu/GroupPlan.h"

namespace pleat::schedule::grid {

/// The steps of a reduction that one launch makes. By default, all of them.
struct Part {
  /// If set, `length` steps from `begin`. Each point of the parallel loop `number` takes the next.
  std::optional<Index> length;
  Index begin;
  Var number = nullptr;

  /// The first step at `point`, and the one after the last.
  std::pair<Index, Index> boundsAt(Emitter &emitter, const Point &point, const Index &steps) const;
};

/// Is given a stage that differs from the one that was planned only in its start values, its stores
/// and the loop over parts.
using PartLauncher = llvm::function_ref<void(const MergingStage &, const Part &)>;

void launchInParts(Emitter &emitter, const MergingStage &merging, const Cut &cut,
                   PartLauncher launchPart);

void launchMap(Emitter &emitter, const MapPlan &plan);
void launchProduct(Emitter &emitter, const ProductPlan &plan, const Cut &cut);
void launchAttention(Emitter &emitter, const AttentionPlan &plan);
/// Stores to a buffer with no memory are left out.
void launchRows(Emitter &emitter, RowPlan plan, const Part &part = {});
void launchReduction(Emitter &emitter, const RowPlan &plan, const Cut &cut);

/// Merges `state`, the accumulators of one or more rows, across the invocations of each row.
Values mergeAcrossRow(const Workgroup &group, const RowPass &pass, Values state);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_METHODS_H
