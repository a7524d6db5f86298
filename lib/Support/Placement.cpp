#include "Support/Placement.h"

#include "Upstream/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat {
namespace {

SmallVector<Value> rowMajorStrides(FoldingBuilder &b, ArrayRef<Value> sizes, Value last) {
  SmallVector<Value> strides(sizes.size(), last);
  for (size_t dim = sizes.size(); dim-- > 1;)
    strides[dim - 1] = b.times(strides[dim], sizes[dim]);
  return strides;
}

Placement placeSlice(FoldingBuilder &b, memref::SubViewOp op, const Placement &whole) {
  Placement slice{whole.offset};
  llvm::SmallBitVector dropped = droppedDims(op, op.getType());
  for (auto [dim, offset, size, step, stride] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides(), whole.strides)) {
    slice.offset = b.plus(slice.offset, b.times(b.valueOf(offset), stride));
    if (dropped.test(dim))
      continue;
    slice.sizes.push_back(b.valueOf(size));
    slice.strides.push_back(b.times(b.valueOf(step), stride));
  }
  return slice;
}

Placement placeExpanded(FoldingBuilder &b, memref::ExpandShapeOp op, const Placement &from) {
  Placement to{from.offset,
               b.valuesOf(getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b))};
  for (auto [group, stride] : llvm::zip(op.getReassociationIndices(), from.strides))
    to.strides.append(
        rowMajorStrides(b, ArrayRef(to.sizes).slice(group.front(), group.size()), stride));
  to.strides.resize(to.sizes.size(), b.index(1));
  return to;
}

Placement placeCollapsed(FoldingBuilder &b, memref::CollapseShapeOp op, const Placement &from) {
  Placement to{from.offset};
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    to.sizes.push_back(multiplyAll(b, ArrayRef(from.sizes).slice(group.front(), group.size())));
    // The stride of a dimension of size one means nothing.
    Value stride = from.strides[group.front()];
    for (int64_t dim : llvm::drop_begin(group))
      stride = b.select(b.is(from.sizes[dim], IntTest::eq, 1), stride, from.strides[dim]);
    to.strides.push_back(stride);
  }
  return op.getResultType().getLayout().isIdentity() ? Placement::dense(b, to.sizes) : to;
}

} // namespace

Placement Placement::dense(FoldingBuilder &b, ArrayRef<Value> sizes) {
  return {b.index(0), SmallVector<Value>(sizes), rowMajorStrides(b, sizes, b.index(1))};
}

Value Placement::locate(FoldingBuilder &b, ValueRange indices) const {
  Value position = offset;
  for (auto [index, stride] : llvm::zip(indices, strides))
    position = b.plus(position, b.times(index, stride));
  return position;
}

Value Placement::sizeOf(FoldingBuilder &b, Value dim) const {
  Value size = b.index(0);
  for (auto [number, candidate] : llvm::enumerate(sizes))
    size = b.select(b.is(dim, IntTest::eq, number), candidate, size);
  return size;
}

void Placement::sharpen(FoldingBuilder &b, MemRefType type) {
  auto prefer = [&](Value &value, int64_t known) {
    if (ShapedType::isStatic(known))
      value = b.index(known);
  };
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  sizes.resize(type.getRank(), offset);
  strides.resize(type.getRank(), offset);
  prefer(offset, knownOffset);
  for (int64_t dim : llvm::seq(type.getRank())) {
    prefer(sizes[dim], type.getDimSize(dim));
    prefer(strides[dim], knownStrides[dim]);
  }
}

std::optional<Placement> Placement::through(FoldingBuilder &b, Operation *op) const {
  return TypeSwitch<Operation *, std::optional<Placement>>(op)
      .Case<memref::CastOp, memref::AssumeAlignmentOp>([&](auto) { return *this; })
      .Case([&](memref::SubViewOp slice) { return placeSlice(b, slice, *this); })
      .Case([&](memref::ExpandShapeOp shape) { return placeExpanded(b, shape, *this); })
      .Case([&](memref::CollapseShapeOp shape) { return placeCollapsed(b, shape, *this); })
      .Case([&](memref::ReinterpretCastOp cast) {
        return Placement{b.valuesOf(cast.getMixedOffsets()).front(),
                         b.valuesOf(cast.getMixedSizes()), b.valuesOf(cast.getMixedStrides())};
      })
      .Case([&](memref::TransposeOp transpose) {
        return Placement{offset, applyPermutationMap<Value>(transpose.getPermutation(), sizes),
                         applyPermutationMap<Value>(transpose.getPermutation(), strides)};
      })
      .Default(std::nullopt);
}

Value Placement::view(ImplicitLocOpBuilder &b, Value memory, MemRefType type) const {
  auto mix = [&](ArrayRef<int64_t> known, ArrayRef<Value> computed) {
    SmallVector<OpFoldResult> mixed;
    for (auto [number, value] : llvm::zip_equal(known, computed))
      mixed.push_back(ShapedType::isStatic(number) ? OpFoldResult(b.getIndexAttr(number)) : value);
    return mixed;
  };
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  return memref::ReinterpretCastOp::create(b, type, memory, mix(knownOffset, offset).front(),
                                           mix(type.getShape(), sizes), mix(knownStrides, strides));
}

Value multiplyAll(FoldingBuilder &b, ArrayRef<Value> factors) {
  Value product = b.index(1);
  for (Value factor : factors)
    product = b.times(product, factor);
  return product;
}

} // namespace pleat
