// Where a tensor lies: in a whole buffer, or in a slice or a reshape of another place.

#ifndef PLEAT_BUFFERIZE_PLACES_H
#define PLEAT_BUFFERIZE_PLACES_H

#include "mlir/Interfaces/ViewLikeInterface.h"

namespace pleat::bufferize {

/// The part of a tensor that a slice takes or replaces.
struct Window {
  /// Of a `tensor.extract_slice` or a `tensor.insert_slice`.
  static Window of(mlir::Operation *slice);

  bool operator==(const Window &other) const;
  bool isApartFrom(const Window &other) const;

  llvm::SmallVector<mlir::OpFoldResult, 4> offsets, sizes, steps;
  /// The shape of the slice, which may lack dimensions of size one.
  llvm::ArrayRef<int64_t> shape;
};

/// The tests err only towards false. They compare SSA values, and so hold for two places whose
/// tensors are both in scope: those were made from the same instances of their common values.
struct Place {
  /// `tensor` is the result of a slice or a reshape of what lies here.
  Place slice(Window taken, mlir::Value tensor) const;
  Place reshape(mlir::Value tensor) const;

  /// The place that this one is a reshape of, or else itself.
  const Place &unshaped() const { return parent && !window ? *parent : *this; }

  bool isSameAs(const Place &other) const { return depth == other.depth && isWithin(other); }
  bool isWithin(const Place &other) const;
  bool isApartFrom(const Place &other) const;

  /// The first tensor that lay here.
  mlir::Value origin;
  /// Whether the elements are adjacent and in row-major order, and if so whether they also begin
  /// their buffer, which is what a memref without a layout needs.
  bool isContiguous = true;
  bool isDense = true;
  const Place *parent = nullptr;
  std::optional<Window> window;
  int depth = 0;
};

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_PLACES_H
