#ifndef PLEAT_REGISTERS_MATRIX_ELEMENTS_H
#define PLEAT_REGISTERS_MATRIX_ELEMENTS_H

#include "Registers/Matrix/MatrixBuilder.h"

namespace pleat::registers {

/// Gives any one lane of a vector as a scalar: from the vector's buffer, or by computing it anew.
class Elements {
public:
  /// Decides which matrices below `root` need no buffer.
  explicit Elements(mlir::Operation *root);

  /// Whether `compute` can give a lane of each result of `op` without a loop.
  static bool isPointwise(mlir::Operation *op);
  /// Whether `value` is computed where it is used.
  bool isFused(mlir::Value value) const { return depths.contains(value); }

  mlir::Value get(MatrixBuilder &b, mlir::Value value, mlir::Value lane);
  mlir::Value getAt(MatrixBuilder &b, mlir::Value value, mlir::ValueRange coordinates);
  mlir::Value compute(MatrixBuilder &b, mlir::Value result, mlir::Value lane);

  /// The buffer of a value that is not fused. Whoever lowers a matrix's op must fill it.
  mlir::Value getBuffer(mlir::Value value);
  void setBuffer(mlir::Value value, mlir::Value buffer) { buffers[value] = buffer; }
  /// Writes all lanes of `value` to `buffer`.
  void copy(MatrixBuilder &b, mlir::Value value, mlir::Value buffer);

private:
  mlir::Value computeMoved(MatrixBuilder &b, const lanes::Movement &movement, mlir::Value lane);
  mlir::Value computeInserted(MatrixBuilder &b, mlir::Operation *op,
                              llvm::ArrayRef<mlir::Value> offsets, mlir::Value lane);
  mlir::Value computeBits(MatrixBuilder &b, mlir::vector::BitCastOp op, mlir::Value lane);

  /// For each fused value, the length of the chain of fused ops that ends in it.
  llvm::DenseMap<mlir::Value, int> depths;
  llvm::DenseMap<mlir::Value, mlir::Value> buffers;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_MATRIX_ELEMENTS_H
