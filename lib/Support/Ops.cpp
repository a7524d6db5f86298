#include "Support/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pleat {

bool isConstant(Value value) { return matchPattern(value, m_Constant()); }

bool isScalable(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.isScalable();
}

bool isDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::CeilDivSIOp,
             arith::CeilDivUIOp, arith::FloorDivSIOp>(op);
}

bool mayTrap(Operation *op) { return isDivision(op) || isa<math::IPowIOp>(op); }

bool touches(Operation *op, function_ref<bool(Type)> wanted) {
  return llvm::any_of(op->getOperandTypes(), wanted) || llvm::any_of(op->getResultTypes(), wanted);
}

SmallVector<Value> collectValues(Operation *root) {
  SmallVector<Value> values;
  root->walk([&](Block *block) {
    llvm::append_range(values, block->getArguments());
    for (Operation &op : *block)
      llvm::append_range(values, op.getResults());
  });
  return values;
}

SetVector<Value> findCaptured(Region &region) {
  SetVector<Value> captured;
  region.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (!region.isAncestor(operand.getParentRegion()))
        captured.insert(operand);
  });
  return captured;
}

Operation *withItsMask(Operation *op) { return getRootAndMask(op).first; }

std::pair<Operation *, Value> getRootAndMask(Operation *op) {
  if (auto masking = dyn_cast<vector::MaskOp>(op->getParentOp()))
    return {masking, masking.getMask()};
  return {op, Value()};
}

void replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

Operation *rebuild(Operation *op, ValueRange operands, TypeRange results) {
  Operation *made = OpBuilder(op).insert(Operation::create(
      op->getLoc(), op->getName(), results, operands, op->getDiscardableAttrDictionary(),
      op->getPropertiesStorage(), op->getSuccessors(), op->getNumRegions()));
  for (auto [from, to] : llvm::zip_equal(op->getRegions(), made->getRegions()))
    to.takeBody(from);
  return made;
}

void spliceRegion(Operation *op, Region &region) {
  IRRewriter rewriter(op);
  Operation *end = region.front().getTerminator();
  rewriter.inlineBlockBefore(&region.front(), op);
  rewriter.replaceOp(op, end->getOperands());
  rewriter.eraseOp(end);
}

} // namespace pleat
