#include "Emulate/Atomics.h"

#include "Support/Elements.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat {

void spellOutAtomics(ModuleOp module) {
  module.walk([](memref::AtomicRMWOp op) {
    Type type = op.getType();
    int64_t width = type.getIntOrFloatBitWidth();
    if (width == 8 * bytesOf(type) && (width > 8 || type.isInteger()))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    auto generic = memref::GenericAtomicRMWOp::create(b, op.getMemref(), op.getIndices());
    b.setInsertionPointToStart(&generic.getAtomicBody().front());
    Value next = op.getValue();
    if (op.getKind() != arith::AtomicRMWKind::assign)
      next = arith::getReductionOp(op.getKind(), b, b.getLoc(), generic.getCurrentValue(), next);
    memref::AtomicYieldOp::create(b, next);
    op->replaceAllUsesWith(generic);
    op.erase();
  });
}

} // namespace pleat
