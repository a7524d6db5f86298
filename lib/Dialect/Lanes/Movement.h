// The one question that every movement op answers: which lanes of which values is this result?

#ifndef PLEAT_DIALECT_LANES_MOVEMENT_H
#define PLEAT_DIALECT_LANES_MOVEMENT_H

#include "Layout/IndexMap.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace mlir {
class OpBuilder;
} // namespace mlir

namespace pleat::lanes {

/// One lane of a vector, or a scalar. It is poison if it has no source.
struct Lane {
  mlir::Value source;
  int64_t index = 0;
  friend bool operator==(const Lane &lhs, const Lane &rhs) = default;
};

/// An index map together with the values that it reads, which are laid end to end.
///
/// A small movement names each source once, in the order of first use, and names no other. So two
/// small movements are equal exactly if they give the same lanes.
struct Movement {
  llvm::SmallVector<mlir::Value, 2> sources;
  IndexMap map;

  static Movement identity(mlir::Value source);
  static Movement get(llvm::ArrayRef<mlir::Value> sources, const IndexMap &map);
  static Movement fromLanes(llvm::ArrayRef<Lane> lanes);

  /// Whether neither the map nor a source depends on vscale.
  bool isFixed() const;
  bool isSmall() const { return map.isSmall() && isFixed(); }
  /// Whether passes may write this as a `lanes.view`.
  bool isViewable() const;
  /// The inverse, if this is a permutation of all lanes of one source.
  std::optional<IndexMap> invert() const;
  /// Every lane of a fixed movement.
  std::vector<Lane> getLanes() const;

  friend bool operator==(const Movement &lhs, const Movement &rhs) = default;
};

/// What the op that defines `value` does, if it is a movement op of `vector` or `lanes`.
///
/// There is no answer for a position that is not a constant within bounds, and none for a shuffle
/// of whole rows that is irregular and too large for a table.
std::optional<Movement> getMovement(mlir::Value value);

/// `value` as a movement of tiles, if it ends a chain of insertions that are too large for tables
/// and cover it with tiles of one type.
std::optional<Movement> getMosaic(mlir::Value value);

using MovementLookup = llvm::function_ref<std::optional<Movement>(mlir::Value)>;

/// Composes `movement` with the movements that define its sources, and theirs in turn, for as
/// long as the result is viewable.
Movement resolve(Movement movement, MovementLookup lookup = getMovement);

/// `value` as a movement of the values that it finally comes from.
Movement trace(mlir::Value value);

/// Builds a `lanes.view`, unless `movement` leaves a source as it is.
mlir::Value createView(mlir::OpBuilder &builder, mlir::Location loc, const Movement &movement,
                       mlir::Type type);

/// Builds `map` applied to `value`, as a vector of shape `shape` or, for rank 0, a scalar.
mlir::Value applyMap(mlir::OpBuilder &builder, mlir::Value value, const IndexMap &map,
                     llvm::ArrayRef<Count> shape);

/// Builds `movement` as the most specific op that expresses it.
mlir::Value spell(mlir::OpBuilder &builder, mlir::Location loc, const Movement &movement,
                  mlir::Type type);

/// The map of a `vector.shuffle` with rows of `rowLanes` lanes.
std::optional<IndexMap> getShuffleMap(llvm::ArrayRef<int64_t> mask, int64_t rowLanes);
/// The map of a `vector.interleave` of two values with `lanes` lanes each.
IndexMap getInterleaveMap(const Count &lanes);
/// The map of result `parity` of a `vector.deinterleave`, which has `lanes` lanes.
IndexMap getDeinterleaveMap(const Count &lanes, int64_t parity);

} // namespace pleat::lanes

#endif // PLEAT_DIALECT_LANES_MOVEMENT_H
