// What single ops say about shapes: which operands they do not read, and what their results are.

#include "Dialect/Abstract/Transforms/ShapeRules.h"

#include "Upstream/Fold.h"
#include "Upstream/Sizes.h"
#include "pleat/Dialect/Abstract/Abstract.h"
#include "pleat/Dialect/Abstract/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::abstract {
namespace {

/// Only a permutation writes every element. Any other map leaves some as they were, if only when a
/// reduction loop is empty.
bool overwrites(linalg::LinalgOp op, OpOperand &use) {
  return isa<TensorType>(use.get().getType()) && op.isDpsInit(&use) &&
         !op.payloadUsesValueFromOperand(&use) && op.getMatchingIndexingMap(&use).isPermutation();
}

/// Asks `sizeOf` for each dynamic extent of `type`. Null if one is.
Value make(ImplicitLocOpBuilder &b, RankedType type, function_ref<Value(int64_t)> sizeOf) {
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.getDimSize(dim).isDynamic())
      sizes.push_back(sizeOf(dim));
  return llvm::is_contained(sizes, Value()) ? Value() : MakeOp::create(b, type, sizes);
}

Value buildRanked(ImplicitLocOpBuilder &b, OpResult result, RankedType type) {
  Operation *op = result.getOwner();
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && select.getCondition().getType().isInteger(1))
    return make(b, type, [&](int64_t dim) {
      Value yes = createDimOp(b, b.getLoc(), select.getTrueValue(), dim);
      Value no = createDimOp(b, b.getLoc(), select.getFalseValue(), dim);
      return folded<arith::SelectOp>(b, select.getCondition(), yes, no);
    });
  if (op->hasTrait<OpTrait::Elementwise>() || isa<tensor::BitcastOp>(op)) {
    Value model = *llvm::find_if(op->getOperands(),
                                 [](Value operand) { return isa<TensorType>(operand.getType()); });
    return make(b, type, [&](int64_t dim) { return createDimOp(b, b.getLoc(), model, dim); });
  }
  return make(b, type, [&](int64_t dim) { return deriveSize(b, result, dim); });
}

} // namespace

bool needsOnlyShape(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto op = dyn_cast<linalg::LinalgOp>(user))
    return overwrites(op, use);
  return use.getOperandNumber() == 0 &&
         isa<LikeOp, DimOp, RankOp, tensor::DimOp, tensor::RankOp, memref::DimOp, memref::RankOp>(
             user);
}

Value buildAbstractResult(OpBuilder &builder, OpResult result) {
  Operation *op = result.getOwner();
  ImplicitLocOpBuilder b(op->getLoc(), builder);
  auto like = [&](Value tensor) { return folded<LikeOp>(b, tensor); };
  Type type = getAbstractType(result.getType());
  auto ranked = dyn_cast<RankedType>(type);
  if (ranked && ranked.hasStaticShape())
    return MakeOp::create(b, ranked, ValueRange());
  if (auto materialize = dyn_cast<MaterializeOp>(op))
    return materialize.getSource();
  if (auto tied = dyn_cast<DestinationStyleOpInterface>(op))
    return like(tied.getTiedOpOperand(result)->get());
  if (isa<tensor::CastOp, bufferization::ToTensorOp>(op))
    return folded<CastOp>(b, type, like(op->getOperand(0)));
  return ranked ? buildRanked(b, result, ranked) : Value();
}

} // namespace pleat::abstract
