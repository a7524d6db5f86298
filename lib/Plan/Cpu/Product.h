// Plans a sum of products as a blocked matrix product. Its loops, outermost first:
//
//     batch, share of rows or columns   shared among threads
//       chunk of rows, block of columns
//         block of the depth            pack the right factor into panels
//           strip of rows               pack the left factor
//             register tile             sums over the whole block of the depth
//           (after the last block)      the stage's own stores
//
// Both packings and the stores are ordinary stages. So any formula can stand in a factor or follow
// the sum, in any layout and with any edges.

#ifndef PLEAT_LIB_PLAN_CPU_PRODUCT_H
#define PLEAT_LIB_PLAN_CPU_PRODUCT_H

#include "Analysis/Contraction.h"
#include "Analysis/Multiplies.h"
#include "Plan/Cpu/Nest.h"

namespace pleat::schedule {

/// For each point of `batch`, `row` and `column`, the sum over `depth` of `left` times `right`.
struct ProductForm {
  Stage stage;
  /// Its elements are broadcast, one for each row of the register tile.
  const Node *left;
  /// Its elements are loaded as vectors along `column`.
  const Node *right;
  llvm::SmallVector<Var> batch, depth;
  Var row, column;
  Multiply multiply;
  int64_t lanes;
  /// `vscale` if the vectors are scalable: they then have that many times `lanes`.
  Index scale = 1;

  /// Whether the instruction can take its left factor from any lane of a vector of rows.
  bool multipliesByLane = false;
  /// If the instruction may saturate, whether `right` is too small for that. If it is not, the even
  /// and the odd bytes are multiplied apart, by the widening instruction.
  const Node *isSmall = nullptr;

  bool usesMatrixTiles() const { return multiply.instruction->shape == MultiplyShape::Outer; }
  /// The last loop of the depth then has the two lanes of a block, which are packed side by side.
  bool usesBlocks() const { return multiply.instruction->shape == MultiplyShape::Blocks; }
  int64_t getRowUnit() const { return usesBlocks() ? 2 : 1; }
};

enum class LeftPacking : uint8_t {
  InPlace,
  Packed,      ///< A strip of rows at a time.
  Interleaved, ///< The same, with the rows side by side at each point of the depth.
  Constant,    ///< Whole, before any call, with the rows of each register tile side by side.
};

enum class RightPacking : uint8_t {
  InPlace,
  PerBlock, ///< A block at a time, just before it is used.
  Kept,     ///< Whole, by the first of the tiles of shared loops that have it in common.
  Constant, ///< Whole, before any call.
};

/// What a product's cost depends on, beside its form. Columns are counted as at a `scale` of 1.
struct Blocking {
  LeftPacking leftPacking = LeftPacking::InPlace;
  RightPacking rightPacking = RightPacking::PerBlock;
  /// The register tile. For matrix tiles, the sides of the packed panels.
  int64_t tileRows = 1, tileVectors = 1;
  /// Whether the register tile makes the stage's stores. Otherwise each strip does, from its sums.
  bool storesFromRegisters = false;
  /// Whether the next block or strip of a constant is fetched during this one.
  bool prefetchesConstant = false;
  /// The depth counts points of its outermost loop.
  int64_t blockDepth = 1, blockColumns = 1;

  bool packsStrips() const {
    return leftPacking == LeftPacking::Packed || leftPacking == LeftPacking::Interleaved;
  }
  bool prefetchesRight() const {
    return prefetchesConstant && rightPacking == RightPacking::Constant;
  }
  bool prefetchesLeft() const { return prefetchesConstant && !prefetchesRight(); }
};

/// A register tile for the last few rows. It spans several panels, to have as many sums.
struct ShortTile {
  int64_t rows, panels;
};

constexpr int64_t kMostShortPanels = 4;

/// Those that are worth their code, shortest first.
llvm::SmallVector<ShortTile, 2> listShortTiles(const ProductForm &form, const Blocking &blocking);

/// What threads share, beside the batch.
enum class ProductSplit : uint8_t { None, Batch, Rows, Columns, Longer };

// NOLINTNEXTLINE(misc-multiple-inheritance): both are plain data, which the planner varies apart.
struct Product : ProductForm, Blocking {
  /// What the sums start from. Any other start value of the stage is added at the end.
  const Node *start = nullptr;
  int64_t stripRows = 1;
  /// The rows whose sums are kept between blocks of the depth, if there may be several.
  int64_t chunkRows = 0;
  /// So many of the innermost depth loops are unrolled.
  size_t unrolledLoops = 0;
  /// What each block fetches for the next of the batch, and each strip for the next strip.
  llvm::SmallVector<Prefetch, 0> nextRight, nextStrip;
  /// What each register tile fetches before its sums, to have at hand when they are done.
  llvm::SmallVector<Prefetch, 0> resultLines;
  ProductSplit split = ProductSplit::None;
  Workload work;
  /// At run time, up to so many rows are not worth packing for, and go one by one.
  int64_t fewRows = 0;
  std::optional<Nest> oneRow;
  const Atom *rowNumber = nullptr;
  double cycles = 0;
};

/// The cycles of the cheapest product, and its column. With `mayChooseLayout`, the result will lie
/// along whichever column is chosen.
std::pair<double, Var> sketchProduct(const Planning &planning, const Stage &stage,
                                     const Contraction &contraction, bool mayChooseLayout = false);

/// `contraction` is a sum of products, and `stage` has no guarded store.
Product planProduct(const Planning &planning, const Stage &stage, const Contraction &contraction,
                    Choices &choices);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_PRODUCT_H
