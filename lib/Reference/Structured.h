// A nest of loops whose operands are indexed by affine maps.

#ifndef PLEAT_REFERENCE_STRUCTURED_H
#define PLEAT_REFERENCE_STRUCTURED_H

#include "Reference/Machine.h"

namespace pleat::reference {

class LoopNest {
public:
  explicit LoopNest(unsigned loops) : extents(loops, kUnset) {}

  /// Stops unless all the dimensions that span one loop have one size.
  void span(unsigned loop, int64_t size);
  /// Adds an operand. With `spans`, each dimension that a loop indexes by itself spans that loop.
  void add(const View &operand, mlir::AffineMap map, bool spans = true);

  /// Visits the points in row-major order, each with the position of every operand's element.
  void run(llvm::function_ref<void(Sizes point, const int64_t *positions)> visit) const;

private:
  static constexpr int64_t kUnset = -1;

  Point extents;
  llvm::SmallVector<std::pair<View, mlir::AffineMap>, 3> operands;
};

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_STRUCTURED_H
