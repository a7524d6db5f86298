#ifndef PLEAT_DIALECT_LANES_TRANSFORMS_H
#define PLEAT_DIALECT_LANES_TRANSFORMS_H

#include "Dialect/Lanes/Lanes.h"
#include "Dialect/Lanes/Movement.h"

namespace pleat::lanes {

//===--- What the passes do to a function ---===//

void canonicalize(mlir::Operation *function);
void lowerToVector(mlir::Operation *function);
mlir::LogicalResult unroll(mlir::Operation *function, llvm::ArrayRef<int64_t> nativeShape);
void vectorizeReshapes(mlir::Operation *function);

//===--- The steps of `canonicalize` ---===//

enum class Notation : uint8_t { Views, MostSpecificOps };

/// Replaces each chain of movement ops by one op that reads the values where the chain began, and
/// folds constants. Each op stands once, in the block of its last source.
void compose(mlir::Operation *function, Notation notation);

/// Erases the ops without regions or effects whose results are not used.
void eraseDeadOps(mlir::Operation *function);

/// Turns the transposes and broadcasts within transfers into views.
void separateFromMemory(mlir::Operation *function);

// These expect composed views, leave chains to be composed, and say if they changed anything.

/// Computes before repeating: op(broadcast(x)) becomes broadcast(op(x)).
bool sinkRepeats(mlir::Operation *function);
/// Computes only the lanes that are used: slice(op(x)) becomes op(slice(x)).
bool hoistSlices(mlir::Operation *function);
/// Folds views into loads and stores, where those stay contiguous.
bool foldIntoMemory(mlir::Operation *function);
/// Folds views into reductions, contractions and masks, which name their dimensions.
bool foldIntoDimensions(mlir::Operation *function);
/// Permutes and reshapes webs of elementwise ops and carried values so that views cancel.
bool chooseFrames(mlir::Operation *function);

//===--- Shared by the steps ---===//

/// `mask`, which the transfer `op` takes in the order of memory, in the shape of its vector.
mlir::Value spreadTransferMask(mlir::OpBuilder &builder, mlir::Operation *op, mlir::Value mask);
/// Whether `op` computes each lane of its vector results from that lane of its operands.
bool isElementwise(mlir::Operation *op);
/// Replaces an elementwise op whose types have become scalars, if it only exists for vectors.
void legalizeScalarOp(mlir::Operation *op);
/// Whether all lanes of the traced `movement` are known to be equal.
bool isUniform(const Movement &movement);
/// Whether `map` takes one lane or whole runs from a value of type `source`, with no shuffle.
bool isCheapSlice(const IndexMap &map, mlir::Type source);
/// The shape of the distinct lanes of a result of shape `shape`.
Shape getDistinctShape(const IndexMap::Repeats &repeats, const Shape &shape);
/// A view of `value` alone, if every use of `value` is that view or a copy of it.
ViewOp getOnlyView(mlir::Value value);
/// Makes each view of `value` read it by `map` instead.
void redirectViews(mlir::Value value, const IndexMap &map);

} // namespace pleat::lanes

#endif // PLEAT_DIALECT_LANES_TRANSFORMS_H
