// Answers about sizes, for which upstream's helpers guess, overflow or fold.

#ifndef PLEAT_UPSTREAM_SIZES_H
#define PLEAT_UPSTREAM_SIZES_H

#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/SmallBitVector.h"

namespace pleat {

/// The unit dimensions of a slice that its own type, `part`, leaves out. Where there is a choice,
/// each gives the same elements.
llvm::SmallBitVector droppedDims(mlir::OffsetSizeAndStrideOpInterface slice, mlir::ShapedType part);

/// The trips of a loop whose bounds are constant or equal, or the most that the type can count.
std::optional<uint64_t> tripCount(mlir::LoopLikeOpInterface loop);

/// A size of a ranked tensor or memref, from the operands of the op that makes it. Null if only
/// running that op can tell.
mlir::Value deriveSize(mlir::OpBuilder &b, mlir::OpResult result, int64_t dim);

} // namespace pleat

#endif // PLEAT_UPSTREAM_SIZES_H
