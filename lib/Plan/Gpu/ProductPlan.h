// Contractions, with tiles in shared memory and in registers. A workgroup takes a tile of the
// result, and goes through the depth a slab at a time.
//
// Any number of loops count as one row, column or depth, so a convolution needs no other treatment:
// its windows and its padding are just part of a factor's formula.

#ifndef PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H
#define PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H

#include "Analysis/Contraction.h"
#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

/// The rows or the columns.
struct Side {
  llvm::SmallVector<Var> loops;
  /// The number of the factor that they index.
  int number;
  const Node *factor = nullptr;
  /// The points of each invocation, and the invocations of a workgroup along this side.
  int64_t points = kLanes, invocations = 1;
  /// Whether neighbouring invocations fetch along the depth, and whether they fetch vectors.
  bool fetchesAlongDepth = false, fetchesVectors = false;

  int64_t size() const { return points * invocations; }
  /// Each depth of a slab starts a vector later, so that stores along it spread over the banks.
  int64_t pitch() const { return size() + kLanes; }
};

struct ProductPlan {
  /// With its loops merged.
  MergingStage merging;
  Side rows, columns;
  llvm::SmallVector<Var> depth;
  int64_t slab = kLanes;
  /// A point for each workgroup. The last two loops count the tiles of rows and of columns.
  Tiling tiles;

  int64_t invocations() const { return rows.invocations * columns.invocations; }
  Index countInvocations(Program &program) const {
    return tiles.countTiles(program) * invocations();
  }
};

/// The contraction of `stage`, if it can have such tiles.
std::optional<Contraction> findTiledProduct(const Stage &stage, const CodegenOptions &options);

/// False for a product so thin, or with factors so costly, that a plain reduction is faster.
bool isWorthTiles(const Stage &stage, const CodegenOptions &options);

ProductPlan planProduct(const Planner &planner, Stage stage, const Contraction &contraction);
Cut planCut(const Planner &planner, const ProductPlan &plan);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H
