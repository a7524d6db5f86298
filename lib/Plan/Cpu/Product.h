// A contraction in the one form that is emitted, and the sizes of its cache blocks.

#ifndef PLEAT_LIB_PLAN_CPU_PRODUCT_H
#define PLEAT_LIB_PLAN_CPU_PRODUCT_H

#include "Algorithms/DotProducts.h"
#include "Emit/Emitter.h"
#include "Plan/Cpu/ContractionPlan.h"

namespace pleat::schedule {

/// For each point of `batch`, `row` and `column`, the sum over `depth` of `left` times `right`.
struct Product {
  Stage stage;
  const Node *left, *right;
  llvm::SmallVector<Var> batch, depth;
  Var row, column;
  int64_t lanes, tileRows, tileVectors;
  Index scale;
  bool usesMatrixTiles;
  /// What the sums start from. Any other start value of the stage is added at the end.
  const Node *start;
  DotProduct dot;
  bool packsLeft = false;
  /// Whether the packed rows lie side by side at each point of the depth.
  bool interleavesRows = false;
  /// Whether the stage's stores are simple enough to be made by the register tile.
  bool storesFromRegisters = false;

  /// At a `scale` of 1.
  int64_t panelWidth() const { return tileVectors * lanes; }
};

Product prepareProduct(Program &program, const Stage &stage, const Contraction &plan,
                       const Target &target);

/// When the right factor is packed.
enum class Packing : uint8_t {
  PerBlock, ///< A block at a time, just before it is used.
  Kept,     ///< Whole, by the first of a run of tiles.
  Constant, ///< Whole, at compile time.
};

/// Columns are counted as at a `scale` of 1.
struct Blocking {
  /// The rows whose sums are kept between depth blocks.
  int64_t chunkRows = 0;
  /// `depth` counts points of the outermost depth loop.
  int64_t columns = 0, depth = 0, stripRows = 0;
  /// Whether there may be several depth blocks.
  bool isDeep = false;
  /// Whether the next block of a constant is fetched during this one.
  bool prefetches = false;
};

Blocking chooseBlocking(Emitter &emitter, const Product &product, Packing packing);

/// At least zero where threads do better to share the rows than the columns.
Index prefersSharingRows(Program &program, const Product &product);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_PRODUCT_H
