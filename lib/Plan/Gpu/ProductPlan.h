// Contractions, with tiles in shared memory and in registers. A workgroup takes a tile of the
// result, and goes through the depth a slab at a time. Each of its *teams* sums a part of the tile:
// an invocation, or with a matrix instruction a subgroup.
//
// Any number of loops count as one row, column or depth, so a convolution needs no other treatment:
// its windows and its padding are just part of a factor's formula.

#ifndef PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H
#define PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H

#include "Analysis/Contraction.h"
#include "Layout/ThreadLayout.h"
#include "Plan/Gpu/Multiplies.h"
#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

/// The rows or the columns. A slab of its factor is a tile of its points by the depth.
struct Side {
  llvm::SmallVector<Var> loops;
  /// As it is staged in shared memory.
  const Node *factor = nullptr;
  /// The points of each team, and the teams of a workgroup along this side.
  int64_t points = kLanes, teams = 1;
  /// Who fetches what of a slab, and where that goes.
  ThreadLayout fetched;
  Swizzle swizzle;

  int64_t size() const { return points * teams; }
};

struct ProductPlan {
  /// With its loops merged.
  MergingStage merging;
  Side rows, columns;
  llvm::SmallVector<Var> depth;
  /// Null for the stage's own ops.
  const DeviceMultiply *instruction = nullptr;
  /// The invocations of a team.
  int64_t members = 1;
  /// The depth that is staged at once, and in how many buffers by turns.
  int64_t slab = kLanes, buffers = 1;
  /// A point for each workgroup. The last two loops count the tiles of rows and of columns.
  Tiling tiles;
  /// Who has which sums at the end. Matrices leave through shared memory, one of each team at a
  /// time, and this is then of the tile that those make up.
  ThreadLayout sums;
  Swizzle drain;

  bool usesMatrices() const { return instruction && instruction->isMatrix(); }
  int64_t invocations() const { return rows.teams * columns.teams * members; }
  Index countInvocations(Program &program) const {
    return tiles.countTiles(program) * invocations();
  }
  /// How the teams read a slab of `side`, whose lines run along `fast`.
  ThreadLayout readersOf(const Side &side, int fast) const;
  /// What that asks of shared memory, with no room for gaps.
  Swizzle::Needs needsOf(const Side &side, int fast) const;
  /// The shared memory that the drain takes at most, and that one buffer of `side` takes at least.
  int64_t countDrainBytes() const;
  int64_t countSlabBytes(const Side &side) const;
};

/// The contraction of `stage`, if it can have such tiles.
std::optional<Contraction> findTiledProduct(const Stage &stage, const CodegenOptions &options);

/// False for a product so thin, or with factors so costly, that a plain reduction is faster.
bool isWorthTiles(const Stage &stage, const CodegenOptions &options);

/// Given the sizes of `plan`, lays out the slabs of `side`, whose gaps may take `spareBytes`.
void planStaging(Program &program, const ProductPlan &plan, Side &side, int64_t spareBytes);
/// Likewise, fills in `sums` and `drain`.
void planSums(ProductPlan &plan);

ProductPlan planProduct(const Planner &planner, Stage stage, const Contraction &contraction);
Cut planCut(const Planner &planner, const ProductPlan &plan);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_PRODUCTPLAN_H
