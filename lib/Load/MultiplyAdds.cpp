// `vector.fma` and an outer product with a sum promise to round once. Their usual lowering keeps
// that only where one instruction does the work; `math.fma` keeps it everywhere.

#include "Load/Load.h"
#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat {
namespace {

bool lacksInstruction(VectorType type, const Target &target) {
  return type.getElementType().isFloat() && !type.isScalable() &&
         (!target.hasFMA || type.getElementTypeBitWidth() < 32);
}

void spellOutSum(vector::OuterProductOp op) {
  auto [root, mask] = getRootAndMask(op);
  FoldingBuilder b(op.getLoc(), root);
  VectorType type = op.getResultVectorType();
  Value left = op.getLhs();
  if (type.getRank() == 2) {
    auto flipped = VectorType::get({type.getDimSize(1), type.getDimSize(0)}, type.getElementType());
    left = vector::TransposeOp::create(b, vector::BroadcastOp::create(b, flipped, left), {1, 0});
  }
  Value right = vector::BroadcastOp::create(b, type, op.getRhs());
  Value sum = math::FmaOp::create(b, left, right, op.getAcc());
  replaceOp(root, mask ? b.select(mask, sum, op.getAcc()) : sum);
}

} // namespace

void keepMultiplyAddsFused(ModuleOp module, const Target &target) {
  for (auto op : collect<vector::OuterProductOp>(module))
    if (op.getAcc() && op.getKind() == vector::CombiningKind::ADD &&
        lacksInstruction(op.getResultVectorType(), target))
      spellOutSum(op);
  for (auto op : collect<vector::FMAOp>(module))
    if (lacksInstruction(op.getVectorType(), target))
      IRRewriter(op).replaceOpWithNewOp<math::FmaOp>(op, op.getLhs(), op.getRhs(), op.getAcc());
}

} // namespace pleat
