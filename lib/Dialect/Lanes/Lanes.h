// The dialect as Pleat's own passes see it: with index maps, and with shapes that may scale.

#ifndef PLEAT_DIALECT_LANES_LANES_H
#define PLEAT_DIALECT_LANES_LANES_H

#include "Layout/Axes.h"
#include "pleat/Dialect/Lanes/LanesOps.h"

namespace pleat::lanes {

/// Types with more lanes are not analysed, so that lane numbers cannot overflow.
constexpr int64_t maxLanes = int64_t{1} << 40;

/// Whether `type` is a vector of at most `maxLanes` lanes, or can be a vector's element.
bool hasLanes(mlir::Type type);
/// Whether the elements of `type` are signed or unsigned integers, which `arith` does not take.
bool hasSignedness(mlir::Type type);
Shape getShape(mlir::Type type);
Count countLanes(mlir::Type type);
mlir::VectorType getVectorType(llvm::ArrayRef<Count> shape, mlir::Type element);
/// As `getVectorType`, but a scalar for rank 0.
mlir::Type getVectorOrScalarType(llvm::ArrayRef<Count> shape, mlir::Type element);

/// Whether `op` is one of this dialect's reshapes.
bool isReshape(mlir::Operation *op);
mlir::ArrayAttr getGroupsAttr(mlir::Builder &builder, const Groups &groups);

/// The constant of type `type` that `map` makes of the constants `sources`. Null if one of them
/// is not a plain constant, or if the result would be a large table.
mlir::TypedAttr moveConstants(llvm::ArrayRef<mlir::Attribute> sources, const IndexMap &map,
                              mlir::Type type);

} // namespace pleat::lanes

#endif // PLEAT_DIALECT_LANES_LANES_H
