// Loads and stores of any spelling, and the addresses that they touch.

#ifndef PLEAT_REGISTERS_VECTORACCESS_H
#define PLEAT_REGISTERS_VECTORACCESS_H

#include "Registers/Shuffles/Plan.h"
#include "Registers/VectorBuilder.h"

namespace pleat::registers {

/// A box in a memref.
struct Box {
  /// All of `memory`.
  static Box whole(VectorBuilder &b, mlir::Value memory);
  /// The box that begins `offsets` further along `dims`.
  Box moved(VectorBuilder &b, mlir::ValueRange offsets) const;
  /// Lanes that `mask` disables are not touched. Read, they hold `padding`.
  mlir::Value read(VectorBuilder &b, llvm::ArrayRef<int64_t> shape, mlir::Value mask = {},
                   mlir::Value padding = {}) const;
  mlir::Value read(VectorBuilder &b, mlir::VectorType type, mlir::Value mask,
                   mlir::Value padding) const;
  void write(VectorBuilder &b, mlir::Value vector, mlir::Value mask = {}) const;

  mlir::Value memory;
  llvm::SmallVector<mlir::Value> indices;
  /// The dimension of `memory` that each dimension of the box walks, in increasing order.
  llvm::SmallVector<unsigned> dims;
};

/// A load, store, masked load, masked store or simplified transfer, on a memref of scalars.
struct VectorAccess : Box {
  static std::optional<VectorAccess> of(mlir::Operation *op);

  mlir::Operation *op;
  mlir::VectorType type;
  /// Null for a load.
  mlir::Value stored;
  mlir::Value mask;
  /// What a masked load gives in disabled lanes: a vector, or a scalar for all.
  mlir::Value passThrough;
};

/// The elements of a small access in the order of their addresses. A position counts in that order.
class Addresses {
public:
  explicit Addresses(const VectorAccess &access);

  /// Loads or stores `type` from `position` on, in one instruction. `b` is just before the access.
  mlir::Value load(VectorBuilder &b, int position, mlir::Type type);
  void store(VectorBuilder &b, int position, mlir::Value value);
  /// A memref and indices at which `position` and its successors lie along the last dimension.
  Box locate(VectorBuilder &b, int position);
  /// The distance of each element from `locate` of the first, as a vector of indices.
  mlir::Value getOffsets(VectorBuilder &b);

  VectorAccess access;
  std::vector<int64_t> elementAt;
  std::vector<int> positionOf;
  /// Runs of positions that are side by side in memory.
  std::vector<Stretch> stretches;

private:
  void flatten(VectorBuilder &b);
  template <typename Op>
  void copyHints(Op to, int position);

  /// For each dimension of the vector.
  Sizes strides;
  /// Whether the access lies along the last dimension of its memref.
  bool isRow;
  /// Otherwise: a 1-D view that starts at the first element, and the strides as values.
  mlir::Value flat;
  llvm::SmallVector<mlir::Value> strideValues;
};

/// A 1-D view with a stride of one that starts at `memory[indices]`, and the strides of `memory`.
std::pair<mlir::Value, llvm::SmallVector<mlir::Value>> flatten(VectorBuilder &b, mlir::Value memory,
                                                               mlir::ValueRange indices);

/// The address of `memory[indices]`, for an intrinsic.
mlir::Value getPointer(VectorBuilder &b, mlir::Value memory, mlir::ValueRange indices);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_VECTORACCESS_H
