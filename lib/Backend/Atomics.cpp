#include "Backend/Steps.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat {
namespace {

void expandProduct(memref::AtomicRMWOp op) {
  if (op.getKind() != arith::AtomicRMWKind::mulf && op.getKind() != arith::AtomicRMWKind::muli)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto generic = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
  b.setInsertionPointToStart(&generic.getAtomicBody().front());
  memref::AtomicYieldOp::create(b, arith::getReductionOp(op.getKind(), b, b.getLoc(),
                                                         generic.getCurrentValue(), op.getValue()));
  op->replaceAllUsesWith(generic);
  op.erase();
}

/// The cast of the memref vanishes in LLVM, where pointers have no element type.
void updateAsInteger(memref::GenericAtomicRMWOp op) {
  Type real = op.getType();
  if (!isa<FloatType>(real))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type bits = b.getIntegerType(real.getIntOrFloatBitWidth());
  op.getMemrefMutable().assign(
      UnrealizedConversionCastOp::create(b, op.getMemRefType().clone(bits), op.getMemref())
          .getResult(0));
  for (Value value : {op.getCurrentValue(), Value(op.getResult())}) {
    value.setType(bits);
    b.setInsertionPointAfterValue(value);
    auto cast = arith::BitcastOp::create(b, real, value);
    value.replaceAllUsesExcept(cast, cast);
  }
  Operation *yield = op.getAtomicBody().front().getTerminator();
  b.setInsertionPoint(yield);
  yield->setOperand(0, arith::BitcastOp::create(b, bits, yield->getOperand(0)));
}

} // namespace

void expandAtomics(ModuleOp module) {
  module.walk(expandProduct);
  module.walk(updateAsInteger);
}

} // namespace pleat
