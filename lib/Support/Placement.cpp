#include "Support/Placement.h"

#include "Upstream/Fold.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat {
namespace {

Value isIndex(ImplicitLocOpBuilder &b, Value value, int64_t number) {
  return folded<arith::CmpIOp>(b, arith::CmpIPredicate::eq, value,
                               arith::ConstantIndexOp::create(b, number));
}

SmallVector<Value> rowMajorStrides(ImplicitLocOpBuilder &b, ArrayRef<Value> sizes, Value last) {
  SmallVector<Value> strides(sizes.size(), last);
  for (size_t dim = sizes.size(); dim-- > 1;)
    strides[dim - 1] = folded<arith::MulIOp>(b, strides[dim], sizes[dim]);
  return strides;
}

Placement placeSlice(ImplicitLocOpBuilder &b, memref::SubViewOp op, const Placement &whole) {
  auto valueOf = [&](OpFoldResult mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  Placement slice{whole.offset};
  llvm::SmallBitVector dropped = droppedDims(op, op.getType());
  for (auto [dim, offset, size, step, stride] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides(), whole.strides)) {
    slice.offset =
        folded<arith::AddIOp>(b, slice.offset, folded<arith::MulIOp>(b, valueOf(offset), stride));
    if (dropped.test(dim))
      continue;
    slice.sizes.push_back(valueOf(size));
    slice.strides.push_back(folded<arith::MulIOp>(b, valueOf(step), stride));
  }
  return slice;
}

Placement placeExpanded(ImplicitLocOpBuilder &b, memref::ExpandShapeOp op, const Placement &from) {
  Placement to{from.offset, getValueOrCreateConstantIndexOp(
                                b, b.getLoc(),
                                getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b))};
  for (auto [group, stride] : llvm::zip(op.getReassociationIndices(), from.strides))
    to.strides.append(
        rowMajorStrides(b, ArrayRef(to.sizes).slice(group.front(), group.size()), stride));
  to.strides.resize(to.sizes.size(), arith::ConstantIndexOp::create(b, 1));
  return to;
}

Placement placeCollapsed(ImplicitLocOpBuilder &b, memref::CollapseShapeOp op,
                         const Placement &from) {
  Placement to{from.offset};
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    to.sizes.push_back(multiplyAll(b, ArrayRef(from.sizes).slice(group.front(), group.size())));
    // The stride of a dimension of size one means nothing.
    Value stride = from.strides[group.front()];
    for (int64_t dim : llvm::drop_begin(group))
      stride =
          folded<arith::SelectOp>(b, isIndex(b, from.sizes[dim], 1), stride, from.strides[dim]);
    to.strides.push_back(stride);
  }
  return op.getResultType().getLayout().isIdentity() ? Placement::dense(b, to.sizes) : to;
}

} // namespace

Placement Placement::dense(ImplicitLocOpBuilder &b, ArrayRef<Value> sizes) {
  return {arith::ConstantIndexOp::create(b, 0), SmallVector<Value>(sizes),
          rowMajorStrides(b, sizes, arith::ConstantIndexOp::create(b, 1))};
}

Value Placement::locate(ImplicitLocOpBuilder &b, ValueRange indices) const {
  Value position = offset;
  for (auto [index, stride] : llvm::zip(indices, strides))
    position = folded<arith::AddIOp>(b, position, folded<arith::MulIOp>(b, index, stride));
  return position;
}

Value Placement::sizeOf(ImplicitLocOpBuilder &b, Value dim) const {
  Value size = arith::ConstantIndexOp::create(b, 0);
  for (auto [number, candidate] : llvm::enumerate(sizes))
    size = folded<arith::SelectOp>(b, isIndex(b, dim, number), candidate, size);
  return size;
}

void Placement::sharpen(ImplicitLocOpBuilder &b, MemRefType type) {
  auto prefer = [&](Value &value, int64_t known) {
    if (ShapedType::isStatic(known))
      value = arith::ConstantIndexOp::create(b, known);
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

std::optional<Placement> Placement::through(ImplicitLocOpBuilder &b, Operation *op) const {
  auto valuesOf = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  return TypeSwitch<Operation *, std::optional<Placement>>(op)
      .Case<memref::CastOp, memref::AssumeAlignmentOp>([&](auto) { return *this; })
      .Case([&](memref::SubViewOp slice) { return placeSlice(b, slice, *this); })
      .Case([&](memref::ExpandShapeOp shape) { return placeExpanded(b, shape, *this); })
      .Case([&](memref::CollapseShapeOp shape) { return placeCollapsed(b, shape, *this); })
      .Case([&](memref::ReinterpretCastOp cast) {
        return Placement{valuesOf(cast.getMixedOffsets()).front(), valuesOf(cast.getMixedSizes()),
                         valuesOf(cast.getMixedStrides())};
      })
      .Case([&](memref::TransposeOp transpose) {
        return Placement{offset, applyPermutationMap<Value>(transpose.getPermutation(), sizes),
                         applyPermutationMap<Value>(transpose.getPermutation(), strides)};
      })
      .Default(std::nullopt);
}

Value multiplyAll(ImplicitLocOpBuilder &b, ArrayRef<Value> factors) {
  Value product = arith::ConstantIndexOp::create(b, 1);
  for (Value factor : factors)
    product = folded<arith::MulIOp>(b, product, factor);
  return product;
}

} // namespace pleat
