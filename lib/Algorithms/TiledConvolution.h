// A convolution whose results are cut into tiles, and the test of whether its numbers may be mixed
// within each.

#ifndef PLEAT_LIB_ALGORITHMS_TILEDCONVOLUTION_H
#define PLEAT_LIB_ALGORITHMS_TILEDCONVOLUTION_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// The data is read at `out + dilation * tap`.
struct Window {
  Var out, tap;
  int64_t dilation;

  int64_t taps() const { return tap->extent.getOffset(); }
};

struct TiledConvolution {
  /// Values at each point of a tile, with the last window's running fastest.
  using Grid = llvm::SmallVector<const Node *, 0>;

  Grid tabulate(llvm::function_ref<int64_t(const Window &)> side,
                llvm::function_ref<const Node *(llvm::ArrayRef<int64_t>)> value) const;

  Program &program;
  const Stage &stage;
  /// The results of a tile along each window.
  int64_t outputs;
  const Node *data = nullptr, *filter = nullptr;
  llvm::SmallVector<Window, 2> windows;
  /// The loops of the data alone, of the filter alone, of both, and those summed but for the taps.
  llvm::SmallVector<Var> images, columns, groups, depth;
  /// They take the place of `images`.
  llvm::SmallVector<Var> tiles;
  /// For each window, the tile's first result.
  Indices origins;
};

/// Adds the `stages` that look the data and the filter over. Gives the test that they are unfit.
const Node *testForUnfitNumbers(const TiledConvolution &convolution, std::vector<Stage> &stages);

inline llvm::SmallVector<Var> join(std::initializer_list<llvm::ArrayRef<Var>> lists) {
  llvm::SmallVector<Var> all;
  for (llvm::ArrayRef<Var> list : lists)
    llvm::append_range(all, list);
  return all;
}

inline Indices indicesOf(llvm::ArrayRef<Var> loops) { return {loops.begin(), loops.end()}; }

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_TILEDCONVOLUTION_H
