// Which tensor ops the scheduler understands, and the shapes of their results.

#ifndef PLEAT_LIB_FUSION_TENSOROPS_H
#define PLEAT_LIB_FUSION_TENSOROPS_H

#include "Formula/Index.h"
#include "Support/Memory.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace pleat::schedule {

/// The most scalar ops in one formula. It bounds the depth of every recursion over formulas.
constexpr int kMaxFormulaOps = 1000;

/// Whether `op` may stand in the body of a formula.
bool isScalarFormulaOp(mlir::Operation &op);

/// Whether `op`, on tensors or memrefs, is a pure formula that writes each result element once.
bool isSchedulable(mlir::linalg::LinalgOp op);

/// Whether the strides that are known let two elements share an address.
bool mayOverlapItself(mlir::MemRefType type);

/// Undoing a collapse divides by the sizes of a group that follow the first one that is not 1.
llvm::ArrayRef<int64_t> getDividingDims(mlir::tensor::CollapseShapeOp op,
                                        llvm::ArrayRef<int64_t> group);

/// Whether `op` only renumbers the elements of its first operand, by indices that we can write.
bool isView(mlir::Operation *op);

/// Whether `op` makes a tensor from no other tensor's elements, at no cost.
bool isFreeSource(mlir::Operation *op);

/// Whether `op` computes or moves the elements of a tensor in a way that can be scheduled.
bool isComputation(mlir::Operation *op);

/// The loops of `op` that no result is indexed by.
llvm::SmallVector<unsigned> getReducedLoops(mlir::linalg::LinalgOp op);

/// The sizes of tensors, as indices.
class Shapes {
public:
  /// Asked first about each size of a tensor or memref. Where it declines, the size is derived
  /// from the operands of the defining op.
  using SizeOracle = std::function<std::optional<Index>(mlir::Value, unsigned)>;
  using ScalarOracle = std::function<Index(mlir::Value)>;

  Shapes(IndexSpace &space, SizeOracle size, ScalarOracle scalar)
      : space(space), knownSize(std::move(size)), scalar(std::move(scalar)) {}

  Index sizeOf(mlir::Value shaped, unsigned dim);
  Indices of(mlir::Value shaped);
  Index extentOfLoop(mlir::linalg::LinalgOp op, unsigned loop);
  Index toIndex(mlir::OpFoldResult value);

private:
  Index derive(mlir::OpResult result, unsigned dim);

  IndexSpace &space;
  SizeOracle knownSize;
  ScalarOracle scalar;
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, Index> sizes;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_FUSION_TENSOROPS_H
