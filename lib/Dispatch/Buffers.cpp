#include "Dispatch/Buffers.h"

#include "Upstream/Fold.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

VectorType flatten(VectorType type) {
  return VectorType::get(type.getNumElements(), type.getElementType());
}

} // namespace

Type scalarOf(Type element) {
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  else if (auto vector = dyn_cast<VectorType>(element))
    element = vector.getElementType();
  return element.isIntOrIndexOrFloat() ? element : nullptr;
}

int64_t countScalars(Type element) {
  if (auto vector = dyn_cast<VectorType>(element))
    return vector.getNumElements();
  return isa<ComplexType>(element) ? 2 : 1;
}

int64_t elementBytesOf(Value buffer) {
  return bytesOf(cast<MemRefType>(buffer.getType()).getElementType());
}

MemRefType bufferOf(Type scalar) { return MemRefType::get({ShapedType::kDynamic}, scalar); }

bool isMemRef(Value value) { return isa<BaseMemRefType>(value.getType()); }

Value loadElement(FoldingBuilder &b, Type element, Value buffer, Value position) {
  if (auto vector = dyn_cast<VectorType>(element)) {
    Value flat = vector::LoadOp::create(b, flatten(vector), buffer, position);
    return folded<vector::ShapeCastOp>(b, vector, flat);
  }
  Value first = memref::LoadOp::create(b, buffer, position);
  if (!isa<ComplexType>(element))
    return first;
  return complex::CreateOp::create(
      b, element, first, memref::LoadOp::create(b, buffer, b.with<arith::AddIOp>(position, 1)));
}

void storeElement(FoldingBuilder &b, Value element, Value buffer, Value position) {
  if (auto vector = dyn_cast<VectorType>(element.getType())) {
    if (vector.getRank() != 1)
      element = vector::ShapeCastOp::create(b, flatten(vector), element);
    vector::StoreOp::create(b, element, buffer, position);
  } else if (isa<ComplexType>(element.getType())) {
    memref::StoreOp::create(b, complex::ReOp::create(b, element), buffer, position);
    Value imaginary = complex::ImOp::create(b, element);
    memref::StoreOp::create(b, imaginary, buffer, b.with<arith::AddIOp>(position, 1));
  } else {
    memref::StoreOp::create(b, element, buffer, position);
  }
}

Value takeRange(FoldingBuilder &b, Value buffer, Value position, Value count) {
  auto type =
      MemRefType::get({ShapedType::kDynamic}, cast<MemRefType>(buffer.getType()).getElementType(),
                      StridedLayoutAttr::get(b.getContext(), ShapedType::kDynamic, {1}));
  return memref::ReinterpretCastOp::create(b, type, buffer, OpFoldResult(position),
                                           ArrayRef<OpFoldResult>{count},
                                           ArrayRef<OpFoldResult>{b.getIndexAttr(1)});
}

LogicalResult checkFits(Location loc, int64_t count, int64_t elementBytes, const Device &device) {
  if (count >= kTooManyElements)
    return emitError(loc, "a buffer on a device must have fewer than 2^31 elements");
  if (count * elementBytes > device.maxBufferBytes && !device.hasAddresses)
    return emitError(loc) << "a buffer of " << count * elementBytes
                          << " bytes is past the device's maxStorageBufferRange of "
                          << device.maxBufferBytes;
  return success();
}

} // namespace pleat::dispatch
