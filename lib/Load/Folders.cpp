// Respells the valid ops that upstream's folders would crash on or change.

#include "Load/Load.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

/// Upstream's folders crash on a shuffle of 0-d vectors.
void raiseZeroRankShuffle(vector::ShuffleOp shuffle) {
  if (shuffle.getV1VectorType().getRank() != 0)
    return;
  OpBuilder builder(shuffle);
  for (OpOperand &operand : shuffle->getOpOperands())
    operand.set(vector::BroadcastOp::create(
        builder, shuffle.getLoc(), withShape(shuffle.getV1VectorType(), 1), operand.get()));
}

/// Upstream's folder takes constant vectors for the bytes of a string.
void insertVectorElements(tensor::FromElementsOp op) {
  RankedTensorType type = op.getType();
  if (!isa<VectorType>(type.getElementType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value tensor = tensor::EmptyOp::create(b, type, ValueRange());
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  for (auto [number, element] : llvm::enumerate(op.getElements())) {
    SmallVector<Value> position;
    for (int64_t index : delinearize(static_cast<int64_t>(number), strides))
      position.push_back(arith::ConstantIndexOp::create(b, index));
    tensor = tensor::InsertOp::create(b, element, tensor, position);
  }
  op.replaceAllUsesWith(tensor);
  op.erase();
}

/// Upstream folds a write to a tensor of what was just read from one, and overlooks their masks.
/// A reshape and its inverse keep the two apart until `lanes`, when the tensors are gone.
void hideMaskedTransfer(VectorTransferOpInterface transfer) {
  Operation *op = transfer;
  bool isRead = isa<vector::TransferReadOp>(op);
  bool isInMaskOp = isa<vector::MaskOp>(op->getParentOp());
  bool isExposed = transfer.getMask() || (isInMaskOp && !isRead);
  if (!isExposed || !isa<TensorType>(transfer.getBase().getType()))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), isInMaskOp ? op->getParentOp() : op);
  if (isRead)
    b.setInsertionPointAfter(op);
  VectorType type = transfer.getVectorType();
  SmallVector<int64_t> shape{1};
  SmallVector<bool> scalable{false};
  llvm::append_range(shape, type.getShape());
  llvm::append_range(scalable, type.getScalableDims());
  auto wider = VectorType::get(shape, type.getElementType(), scalable);
  Value value = isRead ? op->getResult(0) : op->getOperand(0);
  auto there = vector::ShapeCastOp::create(b, wider, value);
  Value back = vector::ShapeCastOp::create(b, type, there);
  if (isRead)
    value.replaceAllUsesExcept(back, there);
  else
    op->setOperand(0, back);
}

} // namespace

void evadeFolders(ModuleOp module) {
  module.walk(raiseZeroRankShuffle);
  module.walk(insertVectorElements);
  module.walk(hideMaskedTransfer);
}

} // namespace pleat
