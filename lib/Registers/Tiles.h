// Loops over the tiles of vectors that lie in memory.

#ifndef PLEAT_REGISTERS_TILES_H
#define PLEAT_REGISTERS_TILES_H

#include "Registers/VectorAccess.h"

namespace pleat::registers {

/// Elements in row-major order, from `offset` on in the allocation of `memory`.
struct FlatBuffer {
  /// The elements at `start` plus any sum of multiples of `strides`.
  Box view(VectorBuilder &b, llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides,
           int64_t start = 0) const;
  Box shaped(VectorBuilder &b, llvm::ArrayRef<int64_t> shape, int64_t start = 0) const;

  mlir::Value memory;
  /// Null for zero.
  mlir::Value offset;
};

/// Grows `tile` along `dims` in turn, until they hold about `lanes` elements. Only the last that
/// grows is cut short, so that tiles in order are elements in order.
void growTile(Sizes &tile, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims,
              int64_t lanes);
/// A tile of about `lanes` consecutive elements.
Sizes getRowTile(llvm::ArrayRef<int64_t> shape, int64_t lanes);

/// Builds loops that call `visit` with the offsets and the sizes of each tile, in row-major order.
void forEachTile(VectorBuilder &b, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> tile,
                 llvm::function_ref<void(mlir::ValueRange, llvm::ArrayRef<int64_t>)> visit);

/// Whether one nest of loops can count through two strided maps of the same size.
bool haveCommonDigits(const IndexMap &first, const IndexMap &second);

/// Copies element `fromMap(i)` to element `toMap(i)`, for two maps that have common digits.
void copyStrided(VectorBuilder &b, const Target &target, FlatBuffer from, const IndexMap &fromMap,
                 FlatBuffer to, const IndexMap &toMap);

/// Fills `to` with the rows of `from` that `rows` names, each of `length` elements.
void copyRows(VectorBuilder &b, const Target &target, FlatBuffer from, int64_t fromRows,
              llvm::ArrayRef<int64_t> rows, int64_t length, FlatBuffer to);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_TILES_H
