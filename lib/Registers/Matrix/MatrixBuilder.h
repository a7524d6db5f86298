// A matrix is a vector with two or more scalable dimensions. It fits no number of registers, so it
// lies in the machine's matrix tiles, or else in memory. This is what the steps that lower it
// share.

#ifndef PLEAT_REGISTERS_MATRIX_MATRIXBUILDER_H
#define PLEAT_REGISTERS_MATRIX_MATRIXBUILDER_H

#include "Dialect/Lanes/Lanes.h"
#include "Registers/VectorBuilder.h"
#include "Upstream/Fold.h"

namespace pleat::registers {

/// Whether `type` has several scalable dimensions, or one and too many elements for registers.
bool isMatrix(mlir::Type type);
/// A contraction whose products are too many counts too.
bool touchesMatrix(mlir::Operation *op);

/// Keeps in the matrix tiles what they can hold and compute. Leaves the other ops as they are.
void mapToTiles(mlir::Operation *function);

/// Keeps each matrix in memory, and computes it one element at a time.
mlir::LogicalResult lowerToLoops(mlir::ModuleOp module);

/// A transfer, or a load or store of consecutive elements, in one form.
struct MatrixAccess {
  static std::optional<MatrixAccess> of(mlir::Operation *op);

  mlir::Value memory;
  llvm::SmallVector<mlir::Value> indices;
  mlir::VectorType type;
  /// For each dimension of the vector: the one of memory that it walks, or -1 if it repeats.
  Sizes walks;
  llvm::SmallVector<bool> inBounds;
  /// These may be null. The mask has the dimensions that walk, in the order of memory.
  mlir::Value mask;
  mlir::Value stored;
  /// A scalar or a vector, for the lanes that are not read.
  mlir::Value padding;
};

class MatrixBuilder : public VectorBuilder {
public:
  using VectorBuilder::VectorBuilder;

  mlir::Value times(mlir::Value value, const Count &factor);
  mlir::Value divide(mlir::Value value, const Count &divisor);
  mlir::Value remainder(mlir::Value value, const Count &divisor);
  mlir::Value choose(mlir::Value condition, mlir::Value chosen, mlir::Value other);

  /// The row-major number of the first lane that has these leading coordinates.
  mlir::Value linearize(mlir::ValueRange coordinates, llvm::ArrayRef<Count> shape);
  Values delinearize(mlir::Value lane, llvm::ArrayRef<Count> shape);
  /// The position of an `extract` or `insert` in `whole`. One that is out of
  /// range gives poison, but must not reach outside memory.
  Values clampPosition(llvm::ArrayRef<mlir::OpFoldResult> position, mlir::Type whole);
  /// Builds `body` in a loop for each dimension.
  void forEach(llvm::ArrayRef<Count> shape, llvm::function_ref<void(mlir::ValueRange)> body);

  /// The bounds of a `create_mask` or `constant_mask`, which `hasBounds` tells from other masks.
  Values getBounds(mlir::Value mask);
  static bool hasBounds(mlir::Value mask);

  mlir::Value transposed(mlir::Value matrix);

  /// Memory for the lanes of `type`, as one row. It lasts as long as the thread's scope.
  mlir::Value allocateLanes(mlir::Type type);
  mlir::Value readLanes(mlir::Value buffer, mlir::Type type);
  void writeLanes(mlir::Value value, mlir::Value buffer);

private:
  mlir::Value giveShape(mlir::Value buffer, mlir::Type type);
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_MATRIX_MATRIXBUILDER_H
