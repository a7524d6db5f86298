// A transfer that is not marked in bounds may start before its memory as well as end after it. The
// later stages, like upstream, look only at the end, so a mask takes out the lanes before the
// start.

#include "Load/Load.h"
#include "Support/FoldingBuilder.h"

#include "Support/Assertions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;

namespace pleat {
namespace {

void maskBeforeStart(VectorTransferOpInterface op) {
  if (op->removeAttr(kStartsInsideTag) || isa<VectorType>(op.getShapedType().getElementType()))
    return;
  auto masking = dyn_cast<vector::MaskOp>(op->getParentOp());
  FoldingBuilder b(op.getLoc(), withItsMask(op));
  AffineMap map = op.getPermutationMap();
  Value given = masking ? masking.getMask() : op.getMask();
  Value mask = given;
  // A mask has the dimensions that walk memory, in the order of memory.
  size_t next = 0;
  for (auto [dim, index] : llvm::enumerate(op.getIndices())) {
    std::optional<unsigned> along = map.getResultPosition(b.getAffineDimExpr(dim));
    if (!along)
      continue;
    size_t maskDim = next++;
    if (op.isDimInBounds(*along) || getConstantIntValue(index).value_or(-1) >= 0)
      continue;
    VectorType type = vector::inferTransferOpMaskType(op.getVectorType(), map);
    SmallVector<Value> sizes;
    for (size_t each : llvm::seq(type.getShape().size()))
      sizes.push_back(b.sizeOf(type, each));
    Value start = arith::MaxSIOp::create(b, index, b.index(-std::numeric_limits<int32_t>::max()));
    sizes[maskDim] = b.minus(b.index(0), start);
    Value all = b.integer(type, 1);
    Value inside = arith::XOrIOp::create(b, vector::CreateMaskOp::create(b, type, sizes), all);
    mask = b.both(mask, inside);
  }
  if (mask == given)
    return;
  if (masking)
    masking.getMaskMutable().set(mask);
  else if (auto read = dyn_cast<vector::TransferReadOp>(*op))
    read.getMaskMutable().assign(mask);
  else
    cast<vector::TransferWriteOp>(*op).getMaskMutable().assign(mask);
}

} // namespace

void maskEarlyLanes(ModuleOp module) { module.walk(maskBeforeStart); }

} // namespace pleat
