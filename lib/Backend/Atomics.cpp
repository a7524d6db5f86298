#include "Support/Atomics.h"
#include "Backend/Steps.h"
#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat {
namespace {

bool fillsItsBytes(Type element) { return element.getIntOrFloatBitWidth() == 8 * bytesOf(element); }

/// LLVM exchanges only integers that fill their bytes. The cast of the memref vanishes there, where
/// pointers have no element type.
void updateAsInteger(memref::GenericAtomicRMWOp op) {
  Type element = op.getType();
  FoldingBuilder b(op);
  Type bits = b.getIntegerType(element.getIntOrFloatBitWidth());
  Type stored = b.getIntegerType(8 * bytesOf(element));
  if (element == stored)
    return;
  op.getMemrefMutable().assign(b.relabel(op.getMemRefType().clone(stored), op.getMemref()));
  for (Value value : {op.getCurrentValue(), Value(op.getResult())}) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    value.setType(stored);
    b.setInsertionPointAfterValue(value);
    if (bits != stored)
      value = arith::TruncIOp::create(b, bits, value);
    if (bits != element)
      value = arith::BitcastOp::create(b, element, value);
    for (OpOperand *use : uses)
      use->set(value);
  }
  Operation *yield = op.getAtomicBody().front().getTerminator();
  b.setInsertionPoint(yield);
  if (bits != element)
    yield->setOperand(0, arith::BitcastOp::create(b, bits, yield->getOperand(0)));
  // The spare bits are filled as a store fills them.
  if (bits != stored)
    yield->setOperand(
        0, convertScalarToDtype(b, b.getLoc(), yield->getOperand(0), stored,
                                /*isUnsignedCast=*/element.isInteger(1) || element.isFloat()));
}

} // namespace

void expandAtomics(ModuleOp module) {
  module.walk([](memref::AtomicRMWOp op) {
    using enum arith::AtomicRMWKind;
    if (op.getKind() == mulf || op.getKind() == muli || !fillsItsBytes(op.getType()))
      spellOutUpdate(op);
  });
  module.walk(updateAsInteger);
  // Upstream takes a body of one block, which makes the value that it yields.
  module.walk([](memref::GenericAtomicRMWOp op) {
    Block &body = op.getAtomicBody().front();
    if (body.getTerminator()->getOperand(0).getParentBlock() != &body ||
        llvm::any_of(body, [](Operation &inner) { return inner.getNumRegions() > 0; }))
      hoistUpdate(op);
  });
}

} // namespace pleat
