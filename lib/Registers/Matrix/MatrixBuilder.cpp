#include "Registers/Matrix/MatrixBuilder.h"

#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::registers {

/// For each unit of vscale. Beyond these, the time to compile would follow a vector's size.
constexpr int64_t kMaxScalableElements = 1024;
constexpr int64_t kMaxScalableProducts = 4096;

static bool exceeds(ArrayRef<int64_t> shape, int64_t limit) {
  for (int64_t size : shape)
    limit /= size;
  return limit == 0;
}

bool isMatrix(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return isScalable(type) &&
         (vector.getNumScalableDims() > 1 || exceeds(vector.getShape(), kMaxScalableElements));
}

bool touchesMatrix(Operation *op) {
  if (auto contraction = dyn_cast<vector::ContractionOp>(op); contraction && touchesScalable(op)) {
    SmallVector<int64_t> bounds;
    contraction.getIterationBounds(bounds);
    // A sum along the scalable dimension holds all its products at once, and bf16 rounds each.
    Type sums = contraction.getAccType();
    bool isCheap = isScalable(sums) && !cast<VectorType>(sums).getElementType().isBF16();
    if (exceeds(bounds, isCheap ? kMaxScalableProducts : kMaxScalableElements))
      return true;
  }
  return touches(op, isMatrix);
}

std::optional<MatrixAccess> MatrixAccess::of(Operation *op) {
  MatrixAccess access;
  TypeSwitch<Operation *>(op)
      .Case<vector::TransferReadOp, vector::TransferWriteOp, vector::LoadOp, vector::StoreOp,
            vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto each) {
        access.memory = each.getBase();
        access.indices = each.getIndices();
        access.type = each.getVectorType();
        if constexpr (requires { each.getMask(); })
          access.mask = each.getMask();
        if constexpr (requires { each.getValueToStore(); })
          access.stored = each.getValueToStore();
        if constexpr (requires { each.getPadding(); })
          access.padding = each.getPadding();
        if constexpr (requires { each.getPassThru(); })
          access.padding = each.getPassThru();
      });
  auto memory = access.memory ? dyn_cast<MemRefType>(access.memory.getType()) : nullptr;
  if (!memory || memory.getElementType() != access.type.getElementType())
    return std::nullopt;
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op)) {
    access.inBounds = transfer.getInBoundsValues();
    for (AffineExpr walk : transfer.getPermutationMap().getResults()) {
      auto dim = dyn_cast<AffineDimExpr>(walk);
      access.walks.push_back(dim ? int64_t{dim.getPosition()} : Axes::none);
    }
    return access;
  }
  int64_t rank = access.type.getRank();
  if (rank > memory.getRank())
    return std::nullopt;
  access.inBounds.assign(rank, true);
  llvm::append_range(access.walks, llvm::seq(memory.getRank() - rank, memory.getRank()));
  return access;
}

//===--- Indices ---===//

Value MatrixBuilder::times(Value value, const Count &factor) {
  return FoldingBuilder::times(value, count(factor));
}

Value MatrixBuilder::divide(Value value, const Count &divisor) {
  return folded<arith::DivUIOp>(*this, value, count(divisor));
}

Value MatrixBuilder::remainder(Value value, const Count &divisor) {
  return folded<arith::RemUIOp>(*this, value, count(divisor));
}

Value MatrixBuilder::choose(Value condition, Value chosen, Value other) {
  return condition ? arith::SelectOp::create(*this, condition, chosen, other) : chosen;
}

Value MatrixBuilder::linearize(ValueRange coordinates, ArrayRef<Count> shape) {
  Value lane = index(0);
  for (auto [coordinate, stride] : llvm::zip(coordinates, getStrides(shape)))
    lane = plus(times(coordinate, stride), lane);
  return lane;
}

Values MatrixBuilder::delinearize(Value lane, ArrayRef<Count> shape) {
  Values coordinates(shape.size(), lane);
  for (size_t dim = shape.size(); dim-- > 1;) {
    coordinates[dim - 1] = divide(coordinates[dim], shape[dim]);
    coordinates[dim] = remainder(coordinates[dim], shape[dim]);
  }
  return coordinates;
}

Values MatrixBuilder::clampPosition(ArrayRef<OpFoldResult> position, Type whole) {
  Values coordinates;
  for (auto [given, size] : llvm::zip(position, lanes::getShape(whole)))
    coordinates.push_back(make<arith::MinUIOp>(valueOf(given), count(size - 1)));
  return coordinates;
}

void MatrixBuilder::forEach(ArrayRef<Count> shape, function_ref<void(ValueRange)> body) {
  InsertionGuard guard(*this);
  body(llvm::map_to_vector(shape, [&](const Count &size) { return enterLoop(count(size)); }));
}

//===--- Vectors ---===//

bool MatrixBuilder::hasBounds(Value mask) {
  return isa_and_present<vector::CreateMaskOp, vector::ConstantMaskOp>(mask.getDefiningOp());
}

Values MatrixBuilder::getBounds(Value mask) {
  if (auto dynamic = mask.getDefiningOp<vector::CreateMaskOp>())
    return dynamic.getOperands();
  auto constant = mask.getDefiningOp<vector::ConstantMaskOp>();
  Values bounds;
  for (auto [size, scales] :
       llvm::zip(constant.getMaskDimSizes(), constant.getVectorType().getScalableDims()))
    bounds.push_back(count(Count::term(size, scales ? 1 : 0)));
  return bounds;
}

Value MatrixBuilder::transposed(Value matrix) {
  Shape shape = lanes::getShape(matrix.getType());
  Shape flipped{shape[1], shape[0]};
  return lanes::applyMap(*this, matrix, Axes{{1, 0}, {0, 0}}.toMap(shape, flipped), flipped);
}

//===--- Memory ---===//

// The heap, as the size grows with the square of a register's.
Value MatrixBuilder::allocateLanes(Type type) {
  Region *scope = getThreadScope(getInsertionBlock()->getParent());
  MatrixBuilder b(getLoc(), OpBuilder::atBlockBegin(&scope->front()));
  Value buffer =
      memref::AllocOp::create(b, MemRefType::get(ShapedType::kDynamic, getElementTypeOrSelf(type)),
                              b.count(lanes::countLanes(type)));
  for (Block &block : *scope) {
    if (!block.hasNoSuccessors())
      continue;
    b.setInsertionPoint(&block.back());
    Operation *dealloc = memref::DeallocOp::create(b, buffer);
    if (getInsertionPoint() == b.getInsertionPoint())
      setInsertionPoint(dealloc);
  }
  return buffer;
}

Value MatrixBuilder::giveShape(Value buffer, Type type) {
  auto mixed = [&](const Count &number) { return getAsOpFoldResult(count(number)); };
  Shape shape = lanes::getShape(type);
  auto sizes = llvm::map_to_vector(shape, mixed);
  return memref::ReinterpretCastOp::create(*this, buffer, getIndexAttr(0), sizes,
                                           llvm::map_to_vector(getStrides(shape), mixed));
}

Value MatrixBuilder::readLanes(Value buffer, Type type) {
  size_t rank = shapeOf(type).size();
  if (rank < 2)
    return readWhole(buffer, type);
  Value memory = giveShape(buffer, type);
  return vector::TransferReadOp::create(*this, cast<VectorType>(type), memory,
                                        Values(rank, index(0)), std::nullopt,
                                        SmallVector<bool>(rank, true));
}

void MatrixBuilder::writeLanes(Value value, Value buffer) {
  size_t rank = shapeOf(value.getType()).size();
  if (rank < 2)
    return writeWhole(value, buffer);
  Value memory = giveShape(buffer, value.getType());
  vector::TransferWriteOp::create(*this, value, memory, Values(rank, index(0)),
                                  SmallVector<bool>(rank, true));
}

} // namespace pleat::registers
