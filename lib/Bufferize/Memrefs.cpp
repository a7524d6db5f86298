#include "Bufferize/Memrefs.h"

#include "Support/Placement.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

Value makeBuffer(FoldingBuilder &b, MemRefType type, ValueRange sizes, int64_t alignment,
                 bool isOnStack) {
  IntegerAttr aligned = alignment > 0 ? b.getI64IntegerAttr(alignment) : nullptr;
  if (isOnStack)
    return memref::AllocaOp::create(b, type, sizes, aligned);
  return memref::AllocOp::create(b, type, sizes, aligned);
}

} // namespace

BaseMemRefType denseTypeOf(Type type) {
  auto shaped = cast<ShapedType>(type);
  if (!shaped.hasRank())
    return UnrankedMemRefType::get(shaped.getElementType(), Attribute());
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

Value allocateLike(FoldingBuilder &b, Value shaped, int64_t alignment, bool isOnStack) {
  BaseMemRefType type = denseTypeOf(shaped.getType());
  if (auto ranked = dyn_cast<MemRefType>(type))
    return makeBuffer(b, ranked, b.dynamicSizesOf(shaped), alignment, isOnStack);
  auto rowOf = [](Type element) { return MemRefType::get({ShapedType::kDynamic}, element); };
  Value rank = createRankOp(b, b.getLoc(), shaped);
  Value shape = memref::AllocaOp::create(b, rowOf(b.getIndexType()), rank);
  Value count = b.accumulate(rank, b.index(1), [&](Value dim, Value product) {
    Value size = createDimOp(b, b.getLoc(), shaped, dim);
    memref::StoreOp::create(b, size, shape, dim);
    return b.times(product, size);
  });
  Value flat = makeBuffer(b, rowOf(type.getElementType()), count, alignment, isOnStack);
  return memref::ReshapeOp::create(b, type, flat, shape).getResult();
}

Value castToShape(FoldingBuilder &b, Value memref, Type shaped) {
  BaseMemRefType type = denseTypeOf(shaped);
  auto from = dyn_cast<MemRefType>(memref.getType());
  if (from && type.hasRank() && !from.getLayout().isIdentity())
    type = MemRefType::get(type.getShape(), type.getElementType(), from.getLayout());
  return castTo(b, memref, type);
}

Value castTo(FoldingBuilder &b, Value memref, Type type) {
  return memref.getType() == type ? memref : memref::CastOp::create(b, type, memref);
}

Value viewRowMajor(FoldingBuilder &b, Value memory, Value offset, ArrayRef<int64_t> shape,
                   ArrayRef<Value> sizes) {
  Type element = cast<MemRefType>(memory.getType()).getElementType();
  auto type = MemRefType::get(shape, element);
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  if (offset)
    type = MemRefType::get(shape, element,
                           StridedLayoutAttr::get(b.getContext(), ShapedType::kDynamic, known));
  Placement placement = Placement::dense(b, sizes);
  placement.offset = offset;
  return placement.view(b, memory, type);
}

} // namespace pleat::bufferize
