// LLVM packs vectors of integers such as i1, i4 or i24, but pads each such element of an array to a
// power of two of bytes. Every access is made to agree with the arrays.

#include "Registers/Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// The integer as which an element of `type` lies in memory, if that is wider.
IntegerType storageType(Type type) {
  auto integer = dyn_cast<IntegerType>(type);
  if (!integer)
    return nullptr;
  unsigned width = std::max(8U, llvm::bit_ceil(integer.getWidth()));
  return width == integer.getWidth() ? nullptr : IntegerType::get(type.getContext(), width);
}

Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

/// Stands for a change of type that LLVM does not see: of signedness, or of a pointer's element.
Value retype(ImplicitLocOpBuilder &b, Value value, Type element) {
  Type type = withElement(value.getType(), element);
  return type == value.getType() ? value
                                 : UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

/// `data` is the operand that is stored or passed through, if there is one.
void widen(Operation *op, OpOperand &base, OpOperand *data = nullptr) {
  Type narrow = getElementTypeOrSelf(base.get());
  IntegerType wide = storageType(narrow);
  if (!wide)
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type signless = b.getIntegerType(narrow.getIntOrFloatBitWidth());
  base.set(retype(b, base.get(), wide));
  if (data) {
    Value value = retype(b, data->get(), signless);
    Type type = withElement(value.getType(), wide);
    data->set(narrow.isInteger(1) || narrow.isUnsignedInteger()
                  ? arith::ExtUIOp::create(b, type, value).getResult()
                  : arith::ExtSIOp::create(b, type, value).getResult());
  }
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type type = result.getType();
    result.setType(withElement(type, wide));
    auto truncated = arith::TruncIOp::create(b, withElement(type, signless), result);
    result.replaceAllUsesExcept(retype(b, truncated, narrow), truncated);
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
