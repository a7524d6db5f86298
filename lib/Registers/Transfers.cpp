#include "Dialect/Lanes/Lanes.h"
#include "Registers/Steps.h"
#include "Registers/VectorAccess.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// Gives `op` a buffer in place of its tensor `base`. A write goes to a copy, which is its result.
void bufferize(Operation *op, OpOperand &base) {
  auto tensor = dyn_cast<RankedTensorType>(base.get().getType());
  if (!tensor)
    return;
  VectorBuilder b(op);
  auto type = MemRefType::get(tensor.getShape(), tensor.getElementType());
  auto contents = [&] {
    return bufferization::ToBufferOp::create(b, type, base.get(), /*read_only=*/true);
  };
  if (!isa<TensorType>(op->getResult(0).getType()))
    return base.set(contents());
  Value copy =
      memref::AllocOp::create(b, type, tensor::createDynamicDimValues(b, b.getLoc(), base.get()));
  if (!base.get().getDefiningOp<tensor::EmptyOp>())
    memref::CopyOp::create(b, contents(), copy);
  base.set(copy);
  b.setInsertionPointAfter(op);
  op->getResult(0).replaceAllUsesWith(
      bufferization::ToTensorOp::create(b, tensor, copy, /*restrict=*/true, /*writable=*/true));
}

/// A memref of vectors as one of their elements, with the vector's dimensions last. Null for
/// elements that LLVM packs.
Value viewAsScalars(VectorBuilder &b, Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  auto vector = cast<VectorType>(type.getElementType());
  Type element = vector.getElementType();
  if (auto cast = memory.getDefiningOp<TypeCastOp>();
      cast && cast.getMemRefType().getElementType() == element)
    return cast.getMemref();
  if (!type.isStrided() ||
      (!vector.isScalable() && element.isIntOrFloat() &&
       std::cmp_not_equal(element.getIntOrFloatBitWidth(), getLaneBits(element))))
    return nullptr;
  // LLVM pads each row to a power of two. A scalable vector is one row.
  Shape shape = lanes::getShape(vector);
  Shape rows = shape;
  if (!rows.empty() && !vector.isScalable())
    rows.back() = static_cast<int64_t>(llvm::PowerOf2Ceil(rows.back().getCoefficient()));
  Count padded = vector.isScalable()
                     ? Count::term(countStoredElements(vector), vector.getNumScalableDims())
                     : getLaneCount(rows);
  auto scale = [&](OpFoldResult count) {
    return getAsOpFoldResult(b.times(b.valueOf(count), b.count(padded)));
  };
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memory);
  SmallVector<OpFoldResult> sizes = metadata.getConstifiedMixedSizes();
  auto strides = llvm::map_to_vector(metadata.getConstifiedMixedStrides(), scale);
  for (auto [size, stride] : llvm::zip_equal(shape, getStrides(rows))) {
    sizes.push_back(getAsOpFoldResult(b.count(size)));
    strides.push_back(getAsOpFoldResult(b.count(stride)));
  }
  Value start = b.relabel(MemRefType::get({}, element, AffineMap(), type.getMemorySpace()),
                          metadata.getBaseBuffer());
  return memref::ReinterpretCastOp::create(b, start, scale(metadata.getConstifiedMixedOffset()),
                                           sizes, strides);
}

/// Rewrites a load, or a store of `stored`, of one element of a memref of vectors.
void accessElement(Operation *op, Value memory, ValueRange at, Value stored) {
  auto type = dyn_cast<VectorType>(cast<MemRefType>(memory.getType()).getElementType());
  if (!type)
    return;
  VectorBuilder b(op);
  SmallVector<Value> indices(at);
  if (Value scalars = viewAsScalars(b, memory)) {
    indices.append(type.getRank(), b.index(0));
    if (stored)
      StoreOp::create(b, stored, scalars, indices);
    else
      op->replaceAllUsesWith(LoadOp::create(b, type, scalars, indices));
  } else if (stored) {
    memref::StoreOp::create(b, stored, memory, indices);
  } else {
    op->replaceAllUsesWith(memref::LoadOp::create(b, memory, indices));
  }
  op->erase();
}

/// The lanes that lie at or after index 0, along the dimensions that have one of `bounds`. The
/// `load` stage has masked other transfers, but one on a memref of vectors can have no mask.
Value maskFromStart(VectorBuilder &b, VectorType box, const Box &place, ArrayRef<Value> bounds) {
  Value mask;
  for (auto [along, dim, bound] : llvm::enumerate(place.dims, bounds)) {
    if (!bound || getConstantIntValue(place.indices[dim]).value_or(-1) >= 0)
      continue;
    SmallVector<Value> before(bounds.size());
    Value start = arith::MaxSIOp::create(b, place.indices[dim], b.index(INT32_MIN));
    before[along] = arith::SubIOp::create(b, b.index(0), start);
    Value early = b.maskBelow(box, before);
    mask = b.both(mask, arith::XOrIOp::create(b, early, b.integers(early.getType(), 1)));
  }
  return mask;
}

LogicalResult simplifyTransfer(VectorTransferOpInterface op) {
  VectorBuilder b(op);
  VectorType type = op.getVectorType();
  AffineMap map = op.getPermutationMap();
  Box place{op.getBase(), op.getIndices()};
  if (isa<VectorType>(op.getShapedType().getElementType()))
    place.memory = viewAsScalars(b, place.memory);
  auto memory = place.memory ? cast<MemRefType>(place.memory.getType()) : nullptr;
  if (!memory || memory.getElementType() != type.getElementType() ||
      memory.getRank() - map.getNumDims() != type.getRank() - map.getNumResults())
    return op->emitError("cannot compile a transfer of ") << type << " on " << op.getShapedType();
  place.indices.resize(memory.getRank(), b.index(0));

  // For each dimension of memory that the vector walks: the vector's, and what is left of it.
  Sizes order;
  Shape shape;
  SmallVector<Value> bounds;
  for (unsigned dim = 0; dim < memory.getRank(); ++dim) {
    bool isOuter = dim < map.getNumDims();
    std::optional<unsigned> along = isOuter ? map.getResultPosition(b.getAffineDimExpr(dim))
                                            : dim - map.getNumDims() + map.getNumResults();
    if (!along)
      continue;
    place.dims.push_back(dim);
    order.push_back(*along);
    shape.push_back(lanes::getShape(type)[*along]);
    bounds.emplace_back();
    if (isOuter && !op.isDimInBounds(*along))
      bounds.back() =
          b.minus(folded<memref::DimOp>(b, place.memory, b.index(dim)), place.indices[dim]);
  }
  VectorType box = lanes::getVectorType(shape, type.getElementType());
  Value mask = op.getMask();
  if (mask)
    mask = b.reshape(mask, box.clone(b.getI1Type()));
  mask = b.both(mask, b.maskBelow(box, bounds));
  if (isa<VectorType>(op.getShapedType().getElementType()))
    mask = b.both(mask, maskFromStart(b, box, place, bounds));

  if (auto write = dyn_cast<TransferWriteOp>(*op)) {
    place.write(b, b.arrange(write.getVector(), order, box), mask);
  } else {
    Value padding = cast<TransferReadOp>(*op).getPadding();
    bool padsByVector = isa<VectorType>(padding.getType());
    Value read = place.read(b, box, mask, padsByVector ? Value() : padding);
    if (mask && padsByVector)
      read =
          arith::SelectOp::create(b, mask, read, BroadcastOp::create(b, read.getType(), padding));
    Sizes from(type.getRank(), -1);
    for (auto [dim, along] : llvm::enumerate(order))
      from[along] = static_cast<int64_t>(dim);
    op->getResult(0).replaceAllUsesWith(b.arrange(read, from, type));
  }
  op->erase();
  return success();
}

/// Lane numbers count along the last dimension, whose stride LLVM takes to be one.
template <typename Op>
void simplifyIndexed(Op op) {
  auto memory = cast<MemRefType>(op.getBase().getType());
  if (memory.getRank() > 0 && memory.isLastDimUnitStride())
    return;
  VectorBuilder b(op);
  auto [flat, strides] = flatten(b, op.getBase(), op.getOffsets());
  if (!strides.empty()) {
    Value lanes = b.castInteger(op.getIndices(), b.getIndexType());
    op.getIndicesMutable().set(
        arith::MulIOp::create(b, lanes, b.splat(strides.back(), lanes.getType())));
  }
  op.getBaseMutable().set(flat);
  op.getOffsetsMutable().assign(b.index(0));
}

/// The verifier lets a masked access have more dimensions than its memref.
LogicalResult checkRank(Operation *op, VectorType type, MemRefType memory) {
  if (type.getRank() <= memory.getRank())
    return success();
  return op->emitError("cannot compile an access of ") << type << " on " << memory;
}

/// A scalar that is only ever joined with vectors is loaded as one, so that the planner can choose
/// how to bring it from memory.
void loadAsVector(memref::LoadOp op) {
  auto joinsVectors = [](Operation *user) {
    return user->getNumResults() == 1 &&
           llvm::any_of(user->getOperandTypes(), llvm::IsaPred<VectorType>) &&
           lanes::getMovement(user->getResult(0));
  };
  if (op->use_empty() || !VectorType::isValidElementType(op.getType()) ||
      !op.getMemRefType().isStrided() || !llvm::all_of(op->getUsers(), joinsVectors))
    return;
  VectorBuilder b(op);
  replaceOp(op, b.reshape(Box{op.getMemref(), op.getIndices()}.read(b, {}), op.getType()));
}

LogicalResult simplify(Operation *access) {
  auto *base = llvm::find_if(access->getOpOperands(), [](OpOperand &operand) {
    return isa<MemRefType, RankedTensorType>(operand.get().getType());
  });
  if (isa<vector::VectorDialect>(access->getDialect())) {
    bufferize(access, *base);
    if (!cast<MemRefType>(base->get().getType()).isStrided())
      return access->emitError("cannot compile a vector access on ")
             << base->get().getType() << ", whose layout is not strided";
  }
  return TypeSwitch<Operation *, LogicalResult>(access)
      .Case([](VectorTransferOpInterface op) { return simplifyTransfer(op); })
      .Case<MaskedLoadOp, MaskedStoreOp>(
          [](auto op) { return checkRank(op, op.getVectorType(), op.getMemRefType()); })
      .Case<memref::LoadOp, LoadOp>([&](auto op) {
        accessElement(op, base->get(), op.getIndices(), {});
        return success();
      })
      .Case<memref::StoreOp, StoreOp>([&](auto op) {
        accessElement(op, base->get(), op.getIndices(), op.getValueToStore());
        return success();
      })
      .Case([](GatherOp op) {
        simplifyIndexed(op);
        return success();
      })
      .Case([](ScatterOp op) {
        simplifyIndexed(op);
        if (op->getNumResults() > 0) {
          VectorBuilder b(op);
          ScatterOp::create(b, Type(), op.getBase(), op.getOffsets(), op.getIndices(), op.getMask(),
                            op.getValueToStore());
          op.erase();
        }
        return success();
      });
}

} // namespace

int64_t countStoredElements(VectorType type) {
  return std::max<int64_t>(2, llvm::PowerOf2Ceil(type.getNumElements()));
}

LogicalResult simplifyAccesses(ModuleOp module) {
  for (Operation *op : collect<Operation *>(module))
    if (isa<VectorTransferOpInterface, LoadOp, StoreOp, MaskedLoadOp, MaskedStoreOp, GatherOp,
            ScatterOp, memref::LoadOp, memref::StoreOp>(op) &&
        failed(simplify(op)))
      return failure();
  llvm::for_each(collect<memref::LoadOp>(module), loadAsVector);
  return success();
}

} // namespace pleat::registers
