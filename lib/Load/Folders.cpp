// Respells the valid ops that upstream, mostly in its folders, would crash on or change.

#include "Load/Load.h"
#include "Support/Elements.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"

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

/// Upstream reads a resource only if its numbers fill a power of two of bytes.
void unpackResources(Operation *op) {
  for (NamedAttribute attribute : op->getAttrDictionary()) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(attribute.getValue());
    Type element = resource ? resource.getElementType() : nullptr;
    if (!element || !element.isIntOrFloat() ||
        element.getIntOrFloatBitWidth() == 8 * bytesOf(element))
      continue;
    unsigned width = element.getIntOrFloatBitWidth();
    unsigned bytes = llvm::divideCeil(width, 8);
    SmallVector<APInt> numbers;
    ArrayRef<char> data = resource.getData();
    if (std::ssize(data) != resource.getNumElements() * bytes)
      continue;
    for (; !data.empty(); data = data.drop_front(bytes)) {
      APInt number(8 * bytes, 0);
      llvm::LoadIntFromMemory(number, reinterpret_cast<const uint8_t *>(data.data()), bytes);
      numbers.push_back(number.trunc(width));
    }
    ShapedType integers = resource.getType().clone(IntegerType::get(op->getContext(), width));
    op->setAttr(attribute.getName(), DenseElementsAttr::get(integers, numbers).bitcast(element));
  }
}

} // namespace

void evadeFolders(ModuleOp module) {
  module.walk(raiseZeroRankShuffle);
  module.walk(insertVectorElements);
  module.walk(hideMaskedTransfer);
  module.walk(unpackResources);
}

} // namespace pleat
