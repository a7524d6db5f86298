#include "Bufferize/Memrefs.h"

#include "Support/Placement.h"
#include "Upstream/Fold.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

Value makeBuffer(ImplicitLocOpBuilder &b, MemRefType type, ValueRange sizes, int64_t alignment,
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

Value allocateLike(ImplicitLocOpBuilder &b, Value shaped, int64_t alignment, bool isOnStack) {
  BaseMemRefType type = denseTypeOf(shaped.getType());
  if (auto ranked = dyn_cast<MemRefType>(type)) {
    SmallVector<Value> sizes;
    for (OpFoldResult size : foldedSizes(b, b.getLoc(), shaped))
      if (auto dynamic = dyn_cast<Value>(size))
        sizes.push_back(dynamic);
    return makeBuffer(b, ranked, sizes, alignment, isOnStack);
  }
  auto rowOf = [](Type element) { return MemRefType::get({ShapedType::kDynamic}, element); };
  Value rank = createRankOp(b, b.getLoc(), shaped);
  Value shape = memref::AllocaOp::create(b, rowOf(b.getIndexType()), rank);
  Value zero = arith::ConstantIndexOp::create(b, 0), one = arith::ConstantIndexOp::create(b, 1);
  auto step = [&](OpBuilder &inner, Location loc, Value dim, ValueRange product) {
    Value size = isa<TensorType>(shaped.getType())
                     ? Value(tensor::DimOp::create(inner, loc, shaped, dim))
                     : Value(memref::DimOp::create(inner, loc, shaped, dim));
    memref::StoreOp::create(inner, loc, size, shape, dim);
    scf::YieldOp::create(inner, loc, Value(arith::MulIOp::create(inner, loc, product[0], size)));
  };
  Value count = scf::ForOp::create(b, zero, rank, one, one, step).getResult(0);
  Value flat = makeBuffer(b, rowOf(type.getElementType()), count, alignment, isOnStack);
  return memref::ReshapeOp::create(b, type, flat, shape).getResult();
}

Value castToShape(ImplicitLocOpBuilder &b, Value memref, Type shaped) {
  BaseMemRefType type = denseTypeOf(shaped);
  auto from = dyn_cast<MemRefType>(memref.getType());
  if (from && type.hasRank() && !from.getLayout().isIdentity())
    type = MemRefType::get(type.getShape(), type.getElementType(), from.getLayout());
  return castTo(b, memref, type);
}

Value castTo(ImplicitLocOpBuilder &b, Value memref, Type type) {
  return memref.getType() == type ? memref : memref::CastOp::create(b, type, memref);
}

Value viewRowMajor(ImplicitLocOpBuilder &b, Value memory, OpFoldResult offset,
                   ArrayRef<int64_t> shape, ArrayRef<Value> sizes) {
  Type element = cast<MemRefType>(memory.getType()).getElementType();
  auto type = MemRefType::get(shape, element);
  SmallVector<int64_t> known = type.getStridesAndOffset().first;
  if (!isZeroInteger(offset))
    type = MemRefType::get(shape, element,
                           StridedLayoutAttr::get(b.getContext(), ShapedType::kDynamic, known));
  auto mix = [&](ArrayRef<int64_t> numbers, ArrayRef<Value> values) {
    SmallVector<OpFoldResult> mixed;
    for (auto [number, value] : llvm::zip_equal(numbers, values))
      mixed.push_back(ShapedType::isStatic(number) ? OpFoldResult(b.getIndexAttr(number)) : value);
    return mixed;
  };
  return memref::ReinterpretCastOp::create(b, type, memory, offset, mix(shape, sizes),
                                           mix(known, Placement::dense(b, sizes).strides));
}

} // namespace pleat::bufferize
