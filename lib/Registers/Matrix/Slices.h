// A tile is a square with one register's lanes on a side. It is read and written by slices: rows
// or columns, each of one register.

#ifndef PLEAT_REGISTERS_MATRIX_SLICES_H
#define PLEAT_REGISTERS_MATRIX_SLICES_H

#include "Registers/Matrix/MatrixBuilder.h"

#include "llvm/ADT/MapVector.h"

namespace pleat::registers {

/// The lanes on a side of a tile at vscale 1, if `type` is a small grid of tiles, and else 0.
int64_t getTileLanes(mlir::Type type);

/// One register's worth of a row or column of a matrix. Its grid of tiles is cut into bands across
/// the slices, and into pieces along them.
struct Slice {
  bool isColumn;
  int64_t band;
  /// Counts from the start of the band.
  mlir::Value index;
  int64_t piece;
};

/// The tiles that hold one matrix. They overlap those of other types of elements: all are made of
/// the same eight tiles of 64-bit elements.
struct TileGrid {
  /// Takes tiles that overlap none of the 64-bit tiles in `used`.
  static std::optional<TileGrid> allocate(mlir::VectorType type, unsigned used);

  /// The 64-bit tiles that these overlap, as bits.
  unsigned getParts() const;
  int64_t getLanes() const { return getTileLanes(type); }
  mlir::VectorType getSliceType() const;

  void clear(MatrixBuilder &b) const;
  mlir::Value read(MatrixBuilder &b, const Slice &slice) const;
  /// A null mask enables all lanes.
  void write(MatrixBuilder &b, const Slice &slice, mlir::Value value, mlir::Value mask = {}) const;
  /// Moves a slice to or from memory. A load zeroes the lanes that are masked off.
  void transfer(MatrixBuilder &b, const Slice &slice, mlir::Value pointer, mlir::Value mask,
                bool isStore) const;
  /// `bounds` is empty, or has the counts of the rows and of the columns that change.
  void addOuterProduct(MatrixBuilder &b, mlir::Value column, mlir::Value row,
                       mlir::ValueRange bounds) const;

  friend bool operator==(const TileGrid &lhs, const TileGrid &rhs) = default;

  mlir::VectorType type;
  /// In row-major order.
  llvm::SmallVector<int, 4> numbers;
};

/// Builds `body` for every row, or every column, of a matrix that is a grid of tiles.
void forEachSlice(MatrixBuilder &b, mlir::Type type, bool byColumns,
                  llvm::function_ref<void(const Slice &)> body);

/// The number of the row or column that `slice` is part of, and of its first lane in that.
std::pair<mlir::Value, mlir::Value> locate(MatrixBuilder &b, const Slice &slice, int64_t lanes);

/// Where `slice`, part of a row, lies in a buffer of the matrix's lanes.
mlir::Value getSliceOffset(MatrixBuilder &b, mlir::VectorType type, const Slice &slice);
/// Writes the rows that `get` gives to such a buffer.
mlir::Value saveSlices(MatrixBuilder &b, mlir::VectorType type,
                       llvm::function_ref<mlir::Value(const Slice &)> get);

/// The register of a 1-D vector with this number.
mlir::Value getPiece(MatrixBuilder &b, mlir::Value vector, int64_t piece, int64_t lanes);

/// Whether a slice of the result of `op` follows from one slice of each matrix that it takes.
bool isSliceable(mlir::Operation *op);
/// The matrix whose transpose `value` is, or null.
mlir::Value getTransposed(mlir::Value value);

/// Computes the slices of one matrix from those of its leaves, which lie in tiles or in memory.
class Slicer {
public:
  /// A leaf, and whether its columns make the matrix's rows.
  using Leaf = std::pair<mlir::Value, int>;
  using FindTiles = llvm::function_ref<const TileGrid *(mlir::Value)>;

  /// The slices have `lanes` lanes. `fused` has the sliceable values that need no place to lie in.
  Slicer(mlir::Value matrix, int64_t lanes, const llvm::DenseMap<mlir::Value, int> &fused,
         FindTiles findTiles);

  /// For each leaf, its tiles, or null if it has none.
  const llvm::MapVector<Leaf, const TileGrid *> &getLeaves() const { return leaves; }
  /// Whether the leaves in `grid`'s tiles can be overwritten with the matrix, slice by slice.
  bool mayOverwrite(const TileGrid &grid) const;
  bool reads(const TileGrid &grid) const;

  /// Writes to memory the leaves that lie in no tiles. Call this before `get`, outside its loop.
  void prepare(MatrixBuilder &b, bool byColumns);
  mlir::Value get(MatrixBuilder &b, const Slice &slice);

private:
  mlir::Value get(MatrixBuilder &b, Leaf part, const Slice &slice);
  mlir::Value compute(MatrixBuilder &b, Leaf part, const Slice &slice);

  mlir::Value matrix;
  int64_t lanes;
  llvm::MapVector<Leaf, const TileGrid *> leaves;
  llvm::DenseMap<Leaf, mlir::Value> buffers;
  /// The parts of the slice that is being built.
  llvm::DenseMap<Leaf, mlir::Value> built;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_MATRIX_SLICES_H
