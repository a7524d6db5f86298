// The memory of large vectors, and the movements between them.

#ifndef PLEAT_REGISTERS_BUFFERS_H
#define PLEAT_REGISTERS_BUFFERS_H

#include "Registers/Tiles.h"

namespace pleat::registers {

/// About how many elements an iteration of a loop over a large vector handles.
constexpr int64_t kTileLanes = 64;

/// Each large vector has a buffer, which its defining op fills. `b` builds before that op.
class Buffers {
public:
  using Tile = llvm::function_ref<mlir::Value(mlir::Value)>;

  Buffers(VectorBuilder &b, const Target &target) : b(b), target(target) {}

  /// Lets `value` stay in memory that belongs to another.
  void borrow(mlir::Value value, FlatBuffer buffer) { buffers[value] = buffer; }
  /// The scalar in every lane of `value`, or null.
  mlir::Value getUniform(mlir::Value value);
  /// The buffer that the op which defines `value` fills.
  FlatBuffer getOwn(mlir::Value value);
  /// Memory that holds `value` at the insertion point.
  FlatBuffer hold(mlir::Value value);
  void copyTo(mlir::Value value, FlatBuffer to, int64_t start);
  /// Gives the users of a small `result` what its buffer now holds.
  void publish(mlir::Value result);
  /// Visits tiles of `shape`, with a function that reads that tile of any of the vectors `values`.
  void
  forEachTileOf(llvm::ArrayRef<mlir::Value> values, llvm::ArrayRef<int64_t> shape, int64_t lanes,
                llvm::function_ref<void(mlir::ValueRange, llvm::ArrayRef<int64_t>, Tile)> visit);
  void gatherRows(mlir::Value result, llvm::ArrayRef<mlir::Value> sources,
                  llvm::ArrayRef<int64_t> rows, int64_t length);
  void expandMovement(mlir::Value result, const lanes::Movement &movement);

private:
  FlatBuffer concatenate(llvm::ArrayRef<mlir::Value> sources, int64_t &count);
  /// Starts `result` as a copy of `base`, or takes over its buffer if nothing else reads that.
  void startFrom(mlir::Value base, mlir::Value result);
  /// Copies from each source in turn, if the table is regular for each of them.
  bool copyEachSource(mlir::Value result, const lanes::Movement &movement);

  VectorBuilder &b;
  const Target &target;
  llvm::DenseMap<mlir::Value, FlatBuffer> buffers;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_BUFFERS_H
