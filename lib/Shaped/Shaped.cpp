#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include "pleat/Shaped/Shaped.cpp.inc"

using namespace mlir;

namespace pleat {

std::optional<Shape> Shaped::tryGetShape() const {
  if (auto ranked = llvm::dyn_cast<RankedShaped>(Type(*this)))
    return ranked.getShape();
  return std::nullopt;
}

Value createDimOp(OpBuilder &builder, Location loc, Value value, OpFoldResult index,
                  DimBuilder custom) {
  auto type = cast<Shaped>(value.getType());
  builder.getContext()->loadDialect<arith::ArithDialect>();
  std::optional<Shape> shape = type.tryGetShape();
  std::optional<int64_t> dim = getConstantIntValue(index);
  if (shape && dim && *dim >= 0 && std::cmp_less(*dim, shape->size()))
    if (std::optional<int64_t> size = (*shape)[*dim].tryGetSize())
      return arith::ConstantIndexOp::create(builder, loc, *size);
  Value position = getValueOrCreateConstantIndexOp(builder, loc, index);
  if (Value size = custom ? custom(builder, loc, value, position) : Value())
    return size;
  return type.buildDim(builder, loc, value, position);
}

Value createDimOp(OpBuilder &builder, Location loc, Value value, int64_t index, DimBuilder custom) {
  return createDimOp(builder, loc, value, builder.getIndexAttr(index), custom);
}

Value createRankOp(OpBuilder &builder, Location loc, Value value) {
  builder.getContext()->loadDialect<arith::ArithDialect>();
  if (auto ranked = dyn_cast<RankedShaped>(value.getType()))
    return arith::ConstantIndexOp::create(builder, loc, ranked.getRank());
  return cast<Shaped>(value.getType()).buildRank(builder, loc, value);
}

SmallVector<OpFoldResult> createSizes(OpBuilder &builder, Location loc,
                                      TypedValue<RankedShaped> value, DimBuilder custom) {
  SmallVector<OpFoldResult> sizes;
  for (Extent extent : value.getType().getShape()) {
    auto dim = static_cast<int64_t>(sizes.size());
    std::optional<int64_t> size = extent.tryGetSize();
    sizes.push_back(size ? builder.getIndexAttr(*size)
                         : getAsOpFoldResult(createDimOp(builder, loc, value, dim, custom)));
  }
  return sizes;
}

SmallVector<Value> createDynamicSizes(OpBuilder &builder, Location loc,
                                      TypedValue<RankedShaped> value, DimBuilder custom) {
  SmallVector<Value> sizes;
  for (auto [dim, extent] : llvm::enumerate(value.getType().getShape()))
    if (extent.isDynamic())
      sizes.push_back(createDimOp(builder, loc, value, static_cast<int64_t>(dim), custom));
  return sizes;
}

bool haveCompatibleShapes(Shaped left, Shaped right) {
  std::optional<Shape> first = left.tryGetShape();
  std::optional<Shape> second = right.tryGetShape();
  return !first || !second ||
         llvm::equal(*first, *second, [](Extent a, Extent b) { return a.isCompatibleWith(b); });
}

} // namespace pleat
