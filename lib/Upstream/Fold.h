// Builds ops that are simplified as they are made, by the folds in Upstream/List.cpp alone.

#ifndef PLEAT_UPSTREAM_FOLD_H
#define PLEAT_UPSTREAM_FOLD_H

#include "mlir/IR/Builders.h"

namespace mlir::linalg {
class LinalgOp;
} // namespace mlir::linalg

namespace pleat {
namespace upstream {

/// Inserts the op of one result that `state` describes, or gives what it folds to.
mlir::Value insertFolded(mlir::OpBuilder &b, const mlir::OperationState &state);

} // namespace upstream

/// As `Op::create`, but `folded<arith::AddIOp>(b, loc, x, zero)` is `x`.
template <typename Op, typename... Arguments>
mlir::Value folded(mlir::OpBuilder &b, mlir::Location loc, Arguments &&...arguments) {
  mlir::OperationState state(loc, Op::getOperationName());
  Op::build(b, state, std::forward<Arguments>(arguments)...);
  return upstream::insertFolded(b, state);
}

template <typename Op, typename First, typename... Rest>
  requires(!std::is_same_v<std::remove_cvref_t<First>, mlir::Location>)
mlir::Value folded(mlir::ImplicitLocOpBuilder &b, First &&first, Rest &&...rest) {
  return folded<Op>(b, b.getLoc(), std::forward<First>(first), std::forward<Rest>(rest)...);
}

/// One size of a tensor or a memref.
mlir::Value foldedSize(mlir::OpBuilder &b, mlir::Location loc, mlir::Value shaped, int64_t dim);

/// The sizes of a ranked tensor or memref: an attribute just where its type has a number.
llvm::SmallVector<mlir::OpFoldResult> foldedSizes(mlir::OpBuilder &b, mlir::Location loc,
                                                  mlir::Value shaped);

/// The trip count of each loop of `op`, whose maps must determine them.
llvm::SmallVector<mlir::OpFoldResult> foldedLoopSizes(mlir::OpBuilder &b,
                                                      mlir::linalg::LinalgOp op);

/// The value of `expr` in `arith` ops. A constant is an attribute.
mlir::OpFoldResult foldedAffine(mlir::OpBuilder &b, mlir::Location loc, mlir::AffineExpr expr,
                                llvm::ArrayRef<mlir::OpFoldResult> dims,
                                llvm::ArrayRef<mlir::OpFoldResult> symbols = {});

} // namespace pleat

#endif // PLEAT_UPSTREAM_FOLD_H
