// A workgroup's tile of a product. It evaluates both factors of a slab into shared memory, and each
// team then adds their product to its own sums. The next slab is fetched into registers meanwhile.
//
// Past the edges, the last row, column or depth stands in, and is not used. So an invocation's sums
// keep the source's order and need no identity, and the ops may be any. Only the depth of a matrix
// is filled up with zeros.

#ifndef PLEAT_LIB_EMIT_GPU_TILESUMS_H
#define PLEAT_LIB_EMIT_GPU_TILESUMS_H

#include "Emit/Gpu/SharedTile.h"
#include "Plan/Gpu/ProductPlan.h"

namespace pleat::schedule::grid {

/// Brings one factor into shared memory.
class Fetcher {
public:
  Fetcher(const Workgroup &group, const ProductPlan &plan, const Side &side);

  llvm::SmallVector<mlir::Type> getTypes() const;
  Values fetch(const Point &batch, const Index &origin, const Index &slab) const;
  /// Takes its own from the front of `fetched`.
  void share(mlir::ValueRange &fetched, const Index &copy = 0) const;

  const SharedTile tile;

private:
  const Workgroup &group;
  const ProductPlan &plan;
  const Side &side;
  Var lane;
};

/// The sums of a tile are first a *state*, which only its own methods understand, and then a vector
/// along the columns for each of its `pieces`.
class TileSums {
public:
  /// Where the tile is.
  struct Origin {
    Point batch;
    Index row, column;
  };

  TileSums(const Workgroup &group, const ProductPlan &plan, const MergingStage &merging);

  Point pointAt(const Origin &origin, const Spot &piece) const;
  Values start(const Origin &origin) const;
  /// Adds the slab number `slab`. The left factor is the sum of `lefts`.
  Values add(mlir::ValueRange state, llvm::ArrayRef<SharedTile> lefts, const SharedTile &right,
             const Index &slab, const Index &copy = 0) const;
  Values finish(mlir::ValueRange state) const;
  /// All of that, for the slabs from `begin` to `end`.
  Values multiply(const Fetcher &left, const Fetcher &right, const Origin &origin,
                  const Index &begin, const Index &end) const;

  /// Runs across the vectors.
  const Var lane;
  llvm::SmallVector<Spot> pieces;
  /// At least zero if this invocation has any.
  const Index hasPieces;

private:
  /// The first row and column of the matrix `number` of `team`.
  Spot cornerOf(const Index &team, int64_t number) const;
  int64_t countMatrices(const Side &side) const;
  Values addMatrices(mlir::ValueRange state, llvm::ArrayRef<SharedTile> lefts,
                     const SharedTile &right, const Index &copy) const;

  const Workgroup &group;
  Emitter &emitter;
  Program &program;
  const ProductPlan &plan;
  const MergingStage &merging;
  std::optional<SharedTile> drain;
};

/// The tile of a workgroup.
TileSums::Origin originOf(const Workgroup &group, const ProductPlan &plan, const Tiling &tiles);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_TILESUMS_H
