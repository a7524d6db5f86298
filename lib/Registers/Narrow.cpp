// LLVM packs vectors of elements such as i1, i24 or 4-bit floats, but pads each such element of an
// array to a power of two of bytes. Every access is made to agree with the arrays.

#include "Registers/Steps.h"
#include "Registers/VectorBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// Whether an element of `type` takes more bits in memory. Wide floats are loaded one by one.
bool isPacked(Type type) {
  return (type.isInteger() || (type.isFloat() && getElementBits(type) < 8)) &&
         getElementBits(type) != getLaneBits(type);
}

/// `data` is the operand that is stored or passed through, if there is one.
void widen(Operation *op, OpOperand &base, OpOperand *data = nullptr) {
  Type narrow = getElementTypeOrSelf(base.get());
  if (!isPacked(narrow))
    return;
  VectorBuilder b(op);
  Type signless = b.getIntegerType(getElementBits(narrow));
  Type wide = b.getIntegerType(getLaneBits(narrow));
  // LLVM does not see the element type of a pointer.
  base.set(b.relabel(withElement(base.get().getType(), wide), base.get()));
  if (data) {
    Value value = b.recast(data->get(), signless);
    Type type = withElement(value.getType(), wide);
    data->set(narrow.isInteger(1) || narrow.isUnsignedInteger() || narrow.isFloat()
                  ? arith::ExtUIOp::create(b, type, value).getResult()
                  : arith::ExtSIOp::create(b, type, value).getResult());
  }
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type type = result.getType();
    result.setType(withElement(type, wide));
    // As in C and NumPy, any byte but zero is true.
    Operation *narrowed =
        narrow.isInteger(1)
            ? arith::CmpIOp::create(b, arith::CmpIPredicate::ne, result,
                                    arith::ConstantOp::create(b, b.getZeroAttr(result.getType())))
            : arith::TruncIOp::create(b, withElement(type, signless), result).getOperation();
    result.replaceAllUsesExcept(b.recast(narrowed->getResult(0), narrow), narrowed);
  }
}

} // namespace

void widenNarrowAccesses(Operation *root) {
  root->walk([](Operation *access) {
    llvm::TypeSwitch<Operation *>(access)
        .Case([](memref::LoadOp op) { widen(op, op.getMemrefMutable()); })
        .Case([](memref::StoreOp op) { widen(op, op.getMemrefMutable(), &op.getValueMutable()); })
        .Case([](LoadOp op) { widen(op, op.getBaseMutable()); })
        .Case([](TransferReadOp op) { widen(op, op.getBaseMutable(), &op.getPaddingMutable()); })
        .Case<MaskedLoadOp, GatherOp, ExpandLoadOp>(
            [](auto op) { widen(op, op.getBaseMutable(), &op.getPassThruMutable()); })
        .Case<StoreOp, MaskedStoreOp, ScatterOp, CompressStoreOp, TransferWriteOp>(
            [](auto op) { widen(op, op.getBaseMutable(), &op.getValueToStoreMutable()); });
  });
}

} // namespace pleat::registers
