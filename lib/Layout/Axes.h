// Index maps seen through the shapes of their source and result.

#ifndef PLEAT_LAYOUT_AXES_H
#define PLEAT_LAYOUT_AXES_H

#include "Layout/IndexMap.h"

namespace pleat {

/// A map that keeps dimensions apart: it slices, permutes, adds and drops them, but never splits
/// or merges one. Column 2 of a 4x8 source, repeated as a 3x4 result, has from = [none, 0] and
/// offsets = [0, 2].
struct Axes {
  static constexpr int64_t none = -1;

  /// For each result dimension, the source dimension that it walks. A broadcast walks none, and
  /// in what `match` returns, neither does a unit dimension.
  llvm::SmallVector<int64_t> from;
  /// The source coordinates of the first lane.
  llvm::SmallVector<int64_t> offsets;

  static std::optional<Axes> match(const IndexMap &map, llvm::ArrayRef<Count> source,
                                   llvm::ArrayRef<Count> result);
  IndexMap toMap(llvm::ArrayRef<Count> source, llvm::ArrayRef<Count> result) const;

  /// Whether a result dimension of more than one lane walks no source dimension.
  bool broadcasts(llvm::ArrayRef<Count> result) const;
};

/// Shapes for the source and result under which a map keeps dimensions apart, and slices no
/// scalable one. The map is then a reshape, slice, transpose, broadcast and reshape.
struct Factoring {
  Shape source;
  Shape result;
  Axes axes;

  static std::optional<Factoring> find(const IndexMap &map, const Count &sourceLanes);
};

/// The lanes of `shape` along dimension `dim`, from the origin.
IndexMap getLine(llvm::ArrayRef<Count> shape, size_t dim);

/// The box of shape `box` at `offsets` in `shape`. A box of lower rank spans the last dimensions.
IndexMap getBox(llvm::ArrayRef<Count> shape, llvm::ArrayRef<int64_t> offsets,
                llvm::ArrayRef<Count> box);

/// Runs of consecutive dimensions, as in `tensor.expand_shape`.
using Groups = llvm::SmallVector<llvm::SmallVector<int64_t, 2>>;

/// Splits a reshape into its finest collapse and the expand that follows: group i of the source
/// has the lanes of group i of the result. There are no groups if either has rank 0.
std::pair<Groups, Groups> getFinestGroups(llvm::ArrayRef<Count> source,
                                          llvm::ArrayRef<Count> result);

} // namespace pleat

#endif // PLEAT_LAYOUT_AXES_H
