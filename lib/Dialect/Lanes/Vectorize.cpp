#include "Dialect/Lanes/Transforms.h"
#include "Support/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::lanes {

static bool fitsVector(RankedTensorType type) {
  return type.hasStaticShape() && !type.getEncoding() && !llvm::is_contained(type.getShape(), 0) &&
         VectorType::isValidElementType(type.getElementType()) &&
         hasLanes(VectorType::get(type.getShape(), type.getElementType()));
}

template <typename VectorReshape, typename TensorReshape>
static void vectorize(TensorReshape op) {
  RankedTensorType from = op.getSrcType();
  RankedTensorType to = op.getResultType();
  if (!fitsVector(from) || !fitsVector(to))
    return;
  OpBuilder builder(op);
  Location loc = op.getLoc();
  Type element = from.getElementType();
  Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
  Value source =
      vector::TransferReadOp::create(builder, loc, VectorType::get(from.getShape(), element),
                                     op.getSrc(), SmallVector<Value>(from.getRank(), zero),
                                     std::nullopt, SmallVector<bool>(from.getRank(), true));
  Value reshaped = VectorReshape::create(builder, loc, VectorType::get(to.getShape(), element),
                                         source, op.getReassociation());
  replaceOp(op, vector::TransferWriteOp::create(
                    builder, loc, reshaped,
                    tensor::EmptyOp::create(builder, loc, to.getShape(), element),
                    SmallVector<Value>(to.getRank(), zero), SmallVector<bool>(to.getRank(), true)));
}

void vectorizeReshapes(Operation *function) {
  function->walk([](Operation *op) {
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
      vectorize<ExpandShapeOp>(expand);
    else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
      vectorize<CollapseShapeOp>(collapse);
  });
}

} // namespace pleat::lanes
