#include "Registers/Matrix/Elements.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// Bounds the recursion of `compute`.
constexpr int kMaxFusedDepth = 64;

bool isUniform(Value value) {
  SplatElementsAttr splat;
  return value.getDefiningOp<ub::PoisonOp>() || matchPattern(value, m_Constant(&splat));
}

} // namespace

Elements::Elements(Operation *root) {
  root->walk([&](Operation *op) {
    if (op->getNumResults() != 1 || !isMatrix(op->getResult(0).getType()) || !isPointwise(op))
      return;
    Value result = op->getResult(0);
    int depth = 1;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup(operand) + 1);
    // A bit cast takes its operand many times.
    bool isUsedOnce = result.hasOneUse() && result.user_begin()->getBlock() == op->getBlock() &&
                      !isa<BitCastOp>(op);
    if (isUniform(result) || MatrixBuilder::hasBounds(result) ||
        (isUsedOnce && depth <= kMaxFusedDepth))
      depths[result] = depth;
  });
}

bool Elements::isPointwise(Operation *op) {
  if (op->getNumResults() == 0)
    return false;
  Value result = op->getResult(0);
  if (isUniform(result) || MatrixBuilder::hasBounds(result) || isLanewise(op) ||
      isa<ExtractOp, InsertOp, InsertStridedSliceOp, ScalableExtractOp, ScalableInsertOp, BitCastOp,
          StepOp>(op))
    return true;
  std::optional<lanes::Movement> movement = lanes::getMovement(result);
  return movement && movement->map.isStrided();
}

Value Elements::getBuffer(Value value) {
  if (Value known = buffers.lookup(value))
    return known;
  MatrixBuilder b(value.getLoc(), FoldingBuilder::after(value));
  Value buffer = b.allocateLanes(value.getType());
  if (!isMatrix(value.getType()))
    b.writeLanes(value, buffer);
  return buffers[value] = buffer;
}

void Elements::copy(MatrixBuilder &b, Value value, Value buffer) {
  b.forEach(lanes::countLanes(value.getType()), [&](ValueRange lane) {
    memref::StoreOp::create(b, get(b, value, lane[0]), buffer, lane);
  });
}

Value Elements::get(MatrixBuilder &b, Value value, Value lane) {
  if (!isa<VectorType>(value.getType()))
    return value;
  if (isFused(value) || isUniform(value))
    return compute(b, value, lane);
  return memref::LoadOp::create(b, getBuffer(value), lane);
}

Value Elements::getAt(MatrixBuilder &b, Value value, ValueRange coordinates) {
  return get(b, value, b.linearize(coordinates, lanes::getShape(value.getType())));
}

Value Elements::compute(MatrixBuilder &b, Value result, Value lane) {
  Operation *op = result.getDefiningOp();
  Type element = getElementTypeOrSelf(result);
  if (isa<ub::PoisonOp>(op))
    return b.poison(element);
  if (isUniform(result))
    return b.constant(element, getConstant({result}));
  if (MatrixBuilder::hasBounds(result)) {
    Values coordinates = b.delinearize(lane, lanes::getShape(result.getType()));
    Value isSet;
    for (auto [coordinate, bound] : llvm::zip_equal(coordinates, b.getBounds(result)))
      isSet = b.both(isSet, b.is(coordinate, IntTest::slt, bound));
    return isSet;
  }
  if (isLanewise(op)) {
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value each) { return get(b, each, lane); });
    return b.cloneOn(op, operands)[cast<OpResult>(result).getResultNumber()];
  }
  if (auto extract = dyn_cast<ExtractOp>(op)) {
    Type whole = extract.getSourceVectorType();
    Value start =
        b.linearize(b.clampPosition(extract.getMixedPosition(), whole), lanes::getShape(whole));
    return get(b, extract.getSource(), b.plus(start, lane));
  }
  if (auto insert = dyn_cast<InsertOp>(op))
    return computeInserted(b, op, b.clampPosition(insert.getMixedPosition(), insert.getType()),
                           lane);
  if (auto insert = dyn_cast<InsertStridedSliceOp>(op))
    return computeInserted(b, op,
                           llvm::map_to_vector(getI64SubArray(insert.getOffsets()),
                                               [&](int64_t offset) { return b.index(offset); }),
                           lane);
  auto startOf = [&](Value run, uint64_t position) {
    return b.count(Count::term(static_cast<int64_t>(position), isScalable(run.getType()) ? 1 : 0));
  };
  if (auto extract = dyn_cast<ScalableExtractOp>(op)) {
    Value last = b.count(lanes::countLanes(extract.getSourceVectorType()) - 1);
    return get(b, extract.getSource(),
               arith::MinUIOp::create(b, b.plus(startOf(result, extract.getPos()), lane), last));
  }
  if (auto insert = dyn_cast<ScalableInsertOp>(op))
    return computeInserted(b, op, startOf(insert.getValueToStore(), insert.getPos()), lane);
  if (isa<StepOp>(op))
    return lane;
  if (auto bitCast = dyn_cast<BitCastOp>(op))
    return computeBits(b, bitCast, lane);
  std::optional<lanes::Movement> movement = lanes::getMovement(result);
  return movement ? computeMoved(b, *movement, lane) : Value();
}

Value Elements::computeMoved(MatrixBuilder &b, const lanes::Movement &movement, Value lane) {
  ArrayRef<Digit> digits = movement.map.getDigits();
  Shape extents = llvm::map_to_vector<4>(digits, [](const Digit &digit) { return digit.extent; });
  Value from = b.count(movement.map.getOffset());
  for (auto [coordinate, digit] : llvm::zip_equal(b.delinearize(lane, extents), digits))
    from = b.plus(b.times(coordinate, digit.stride), from);
  if (movement.sources.size() == 1)
    return get(b, movement.sources.front(), from);
  Value result;
  Count start;
  for (Value source : movement.sources) {
    Count size = lanes::countLanes(source.getType());
    Value within = b.minus(from, b.count(start));
    Value clamped = arith::MinUIOp::create(b, within, b.count(size - 1));
    Value candidate = get(b, source, clamped);
    result = result ? b.choose(b.is(within, IntTest::eq, clamped), candidate, result) : candidate;
    start = start + size;
  }
  return result;
}

/// The part is the first operand and the whole the second. `offsets` may leave out trailing zeros.
Value Elements::computeInserted(MatrixBuilder &b, Operation *op, ArrayRef<Value> offsets,
                                Value lane) {
  Shape whole = lanes::getShape(op->getOperand(1).getType());
  Shape part = lanes::getShape(op->getOperand(0).getType());
  part.insert(part.begin(), whole.size() - part.size(), 1);
  Values coordinates = b.delinearize(lane, whole);
  Value isInside;
  for (auto [coordinate, offset, size] : llvm::zip(coordinates, offsets, part)) {
    Value within = b.minus(coordinate, offset);
    coordinate = arith::MinUIOp::create(b, within, b.count(size - 1));
    isInside = b.both(isInside, b.is(within, IntTest::eq, coordinate));
  }
  Value inserted = get(b, op->getOperand(0), b.linearize(coordinates, part));
  return b.choose(isInside, inserted, get(b, op->getOperand(1), lane));
}

/// Joins the source's lanes that hold a part of this one, and shifts its bits into place.
Value Elements::computeBits(MatrixBuilder &b, BitCastOp op, Value lane) {
  unsigned from = getElementBits(op.getSourceVectorType());
  unsigned to = getElementBits(op.getType());
  unsigned pieces = llvm::divideCeil(to + from - std::gcd(from, to), from);
  Type wide = b.getIntegerType(llvm::bit_ceil(pieces * from));
  Value firstBit = b.times(lane, to);
  Value last = b.count(lanes::countLanes(op.getSourceVectorType()) - 1);
  Value bits = b.zero(wide);
  for (unsigned piece = 0; piece < pieces; ++piece) {
    Value at = arith::MinUIOp::create(b, b.add(b.divide(firstBit, from), piece), last);
    Value part = b.recast(get(b, op.getSource(), at), b.getIntegerType(from));
    if (part.getType() != wide)
      part = arith::ExtUIOp::create(b, wide, part);
    bits = arith::OrIOp::create(
        b, bits, arith::ShLIOp::create(b, part, b.integers(wide, int64_t{piece} * from)));
  }
  bits = arith::ShRUIOp::create(b, bits, b.castInteger(b.remainder(firstBit, from), wide));
  return b.recast(bits, op.getType().getElementType());
}

} // namespace pleat::registers
