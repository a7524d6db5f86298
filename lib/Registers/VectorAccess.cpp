#include "Registers/VectorAccess.h"
#include "Support/Sorting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {

static AffineMapAttr getMap(Builder &b, const Box &place) {
  return AffineMapAttr::get(
      AffineMap::getMultiDimMapWithTargets(place.indices.size(), place.dims, b.getContext()));
}

Box Box::whole(VectorBuilder &b, Value memory) {
  unsigned rank = cast<MemRefType>(memory.getType()).getRank();
  return {memory, SmallVector<Value>(rank, b.index(0)), llvm::to_vector(llvm::seq(rank))};
}

Box Box::moved(VectorBuilder &b, ValueRange offsets) const {
  Box place = *this;
  for (auto [dim, offset] : llvm::zip_equal(dims, offsets))
    place.indices[dim] = b.plus(indices[dim], offset);
  return place;
}

Value Box::read(VectorBuilder &b, ArrayRef<int64_t> shape, Value mask, Value padding) const {
  return read(b, VectorType::get(shape, getElementTypeOrSelf(memory)), mask, padding);
}

Value Box::read(VectorBuilder &b, VectorType type, Value mask, Value padding) const {
  return TransferReadOp::create(b, type, memory, indices, getMap(b, *this),
                                padding ? padding : b.poison(type.getElementType()), mask,
                                b.getBoolArrayAttr(SmallVector<bool>(dims.size(), true)));
}

void Box::write(VectorBuilder &b, Value vector, Value mask) const {
  TransferWriteOp::create(b, vector, memory, indices, getMap(b, *this), mask,
                          b.getBoolArrayAttr(SmallVector<bool>(dims.size(), true)));
}

std::optional<VectorAccess> VectorAccess::of(Operation *op) {
  auto describe = [&](auto typed, Value stored, Value mask,
                      Value passThrough) -> std::optional<VectorAccess> {
    VectorType type = typed.getVectorType();
    if (getElementTypeOrSelf(typed.getBase()) != type.getElementType())
      return std::nullopt;
    VectorAccess access{{typed.getBase(), typed.getIndices()}, op, type, stored, mask, passThrough};
    auto transfer = dyn_cast<VectorTransferOpInterface>(op);
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      access.dims.push_back(transfer ? transfer.getPermutationMap().getDimPosition(dim)
                                     : access.indices.size() - type.getRank() + dim);
    return access;
  };
  return TypeSwitch<Operation *, std::optional<VectorAccess>>(op)
      .Case([&](LoadOp o) { return describe(o, {}, {}, {}); })
      .Case([&](StoreOp o) { return describe(o, o.getValueToStore(), {}, {}); })
      .Case([&](MaskedLoadOp o) { return describe(o, {}, o.getMask(), o.getPassThru()); })
      .Case([&](TransferReadOp o) { return describe(o, {}, o.getMask(), o.getPadding()); })
      .Case<MaskedStoreOp, TransferWriteOp>(
          [&](auto o) { return describe(o, o.getValueToStore(), o.getMask(), {}); })
      .Default(std::nullopt);
}

std::pair<Value, SmallVector<Value>> flatten(VectorBuilder &b, Value memory, ValueRange indices) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memory);
  Values strides = b.valuesOf(metadata.getConstifiedMixedStrides());
  Value start = b.valueOf(metadata.getConstifiedMixedOffset());
  Value length = b.index(1);
  for (auto [index, size, stride] :
       llvm::zip_equal(indices, metadata.getConstifiedMixedSizes(), strides)) {
    start = b.plus(start, b.times(index, stride));
    Value rest = b.minus(b.add(b.valueOf(size), -1), index);
    length = b.plus(length, b.times(rest, stride));
  }
  // A masked access may begin outside the memref, where the constants would not verify.
  auto known = [](Value value) {
    return getConstantIntValue(value).value_or(-1) < 0 ? value : getAsOpFoldResult(value);
  };
  return {memref::ReinterpretCastOp::create(b, metadata.getBaseBuffer(), known(start),
                                            ArrayRef<OpFoldResult>(known(length)),
                                            ArrayRef<OpFoldResult>(b.getIndexAttr(1))),
          strides};
}

Value getPointer(VectorBuilder &b, Value memory, ValueRange indices) {
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memory);
  Value offset = metadata.getOffset();
  for (auto [index, stride] : llvm::zip_equal(indices, metadata.getStrides()))
    offset = arith::AddIOp::create(b, offset, arith::MulIOp::create(b, index, stride));
  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, memory);
  Value bytes = b.times(offset, b.index(getLaneBits(memory.getType()) / 8));
  Value address = b.castInteger(arith::AddIOp::create(b, base, bytes), b.getI64Type());
  return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(), address);
}

Addresses::Addresses(const VectorAccess &access) : access(access) {
  SmallVector<int64_t> ofMemory =
      cast<MemRefType>(access.memory.getType()).getStridesAndOffset().first;
  isRow = !ofMemory.empty() && ofMemory.back() == 1;
  for (auto [dim, size] : llvm::zip_equal(access.dims, access.type.getShape())) {
    strides.push_back(ofMemory[dim]);
    isRow &= size == 1 || dim + 1 == ofMemory.size();
  }
  // An address is its coordinates along unknown strides, and then its known offset.
  std::vector<std::pair<int64_t, int64_t>> addresses{{0, 0}};
  for (auto [size, stride] : llvm::zip_equal(access.type.getShape(), strides)) {
    std::vector<std::pair<int64_t, int64_t>> outer = std::exchange(addresses, {});
    for (auto [unknown, known] : outer)
      for (int64_t step = 0; step < size; ++step)
        addresses.push_back(ShapedType::isDynamic(stride)
                                ? std::pair(unknown * size + step, known)
                                : std::pair(unknown, known + step * stride));
  }
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(addresses)));
  sortBy(order, [&](int64_t element) { return addresses[element]; });
  positionOf.resize(order.size());
  for (int64_t element : order) {
    auto [unknown, known] = addresses[element];
    if (!elementAt.empty() && addresses[elementAt.back()] == addresses[element]) {
      elementAt.back() = element;
    } else {
      int position = static_cast<int>(elementAt.size());
      if (elementAt.empty() || addresses[elementAt.back()] != std::pair(unknown, known - 1))
        stretches.push_back({position, position});
      ++stretches.back().end;
      elementAt.push_back(element);
    }
    positionOf[element] = static_cast<int>(elementAt.size()) - 1;
  }
}

void Addresses::flatten(VectorBuilder &b) {
  if (flat)
    return;
  SmallVector<Value> ofMemory;
  std::tie(flat, ofMemory) = registers::flatten(b, access.memory, access.indices);
  for (unsigned dim : access.dims)
    strideValues.push_back(ofMemory[dim]);
}

Box Addresses::locate(VectorBuilder &b, int position) {
  if (isRow) {
    Box place{access.memory, access.indices, {static_cast<unsigned>(access.indices.size() - 1)}};
    place.indices.back() = b.add(place.indices.back(), position);
    return place;
  }
  flatten(b);
  int64_t known = 0;
  Value unknown;
  for (auto [step, stride, value] :
       llvm::zip_equal(delinearize(elementAt[position], computeStrides(access.type.getShape())),
                       strides, strideValues)) {
    if (ShapedType::isStatic(stride)) {
      known += step * stride;
    } else if (step != 0) {
      Value term = b.times(value, b.index(step));
      unknown = unknown ? arith::AddIOp::create(b, unknown, term) : term;
    }
  }
  return {flat, {unknown ? b.add(unknown, known) : b.index(known)}, {0}};
}

Value Addresses::getOffsets(VectorBuilder &b) {
  flatten(b);
  VectorType type = access.type.clone(b.getIndexType());
  Value offsets = b.zero(type);
  for (auto [dim, stride] : llvm::enumerate(strideValues))
    offsets = b.plus(offsets, b.times(b.coordinate(type, dim), b.splat(stride, type)));
  return b.minus(offsets, b.splat(locate(b, 0).indices.back(), type));
}

template <typename Op>
void Addresses::copyHints(Op to, int position) {
  auto from = dyn_cast<Op>(access.op);
  if (!from)
    return;
  to.setNontemporal(from.getNontemporal());
  if (from.getAlignment() && stretches.size() == 1)
    to.setAlignment(llvm::MinAlign(*from.getAlignment(), position * getLaneBits(access.type) / 8));
}

Value Addresses::load(VectorBuilder &b, int position, Type type) {
  Box place = locate(b, position);
  if (!isa<VectorType>(type))
    return memref::LoadOp::create(b, place.memory, place.indices);
  auto op = LoadOp::create(b, type, place.memory, place.indices);
  copyHints(op, position);
  return op;
}

void Addresses::store(VectorBuilder &b, int position, Value value) {
  Box place = locate(b, position);
  if (isa<VectorType>(value.getType()))
    copyHints(StoreOp::create(b, value, place.memory, place.indices), position);
  else
    memref::StoreOp::create(b, value, place.memory, place.indices);
}

} // namespace pleat::registers
