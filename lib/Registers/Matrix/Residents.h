// Which matrices of a function lie in which tiles, and for how long.

#ifndef PLEAT_REGISTERS_MATRIX_RESIDENTS_H
#define PLEAT_REGISTERS_MATRIX_RESIDENTS_H

#include "Registers/Matrix/Slices.h"

#include <deque>

namespace pleat::registers {

/// Whether zeros will do for `value`.
bool isZero(mlir::Value value);

class Residents {
public:
  explicit Residents(mlir::Operation *function);

  /// Lets a new constant be computed where it is used.
  void fuse(mlir::Value constant) { fused[constant] = 1; }
  /// Tiles that nothing needs from `op` on.
  std::optional<TileGrid> allocate(mlir::Type type, mlir::Operation *op);
  /// Tiles that hold `value`, and that `op` may change: those of a leaf that nothing else needs,
  /// or else new ones.
  std::optional<TileGrid> own(MatrixBuilder &b, mlir::Value value, mlir::Operation *op);
  void fill(MatrixBuilder &b, const TileGrid &grid, mlir::Value value, Slicer &slicer);
  /// Declares that from here on `grid` holds `value`.
  void settle(MatrixBuilder &b, mlir::Value value, const TileGrid &grid);
  /// Tiles hold a value neither beyond its block, nor for another thread.
  Slicer slice(mlir::Value matrix, int64_t lanes, mlir::Operation *user) const;
  Slicer slice(mlir::Value matrix, mlir::Operation *user) const;
  /// Copies to memory each matrix that still has a user.
  void finish();

  /// Numbers the ops of the source in the order in which they end.
  llvm::DenseMap<mlir::Operation *, int> ends;
  /// The parts of the tiles that the enclosing loops carry.
  unsigned reserved = 0;

private:
  /// A matrix in tiles. An op without operands stands in for it, where the tiles first hold it.
  struct Resident {
    mlir::Value value;
    TileGrid grid;
    /// The end of the last op in the value's block that needs the tiles, and how often it does.
    int until = 0;
    int lastUses = 0;
  };

  /// For each value that is computed where it is used, the length of the chain that ends in it.
  llvm::DenseMap<mlir::Value, int> fused;
  std::deque<Resident> residents;
  llvm::DenseMap<mlir::Value, const Resident *> residentOf;
  llvm::SmallVector<const Resident *> live;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_MATRIX_RESIDENTS_H
