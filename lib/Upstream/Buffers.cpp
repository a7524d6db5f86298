// Rewrites that bring what is known of a memref's sizes and strides to the ops that use it.

#include "Upstream/Fold.h"
#include "Upstream/Rules.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::upstream {
namespace {

Value beforeForgetting(Value memory) {
  auto cast = memory.getDefiningOp<memref::CastOp>();
  return cast && memref::CastOp::canFoldIntoConsumerOp(cast) ? cast.getSource() : memory;
}

/// Makes attributes of the constants that are at least `least`. The others would not verify.
bool takeConstants(SmallVectorImpl<OpFoldResult> &numbers, int64_t least) {
  bool changed = false;
  for (OpFoldResult &number : numbers) {
    if (isa<Value>(number) && getConstantIntValue(number).value_or(least - 1) >= least) {
      number = getAsOpFoldResult(cast<Value>(number));
      changed = true;
    }
  }
  return changed;
}

/// Whether `op` would verify on operands of these types. A program whose sizes disagree must still
/// compile: a memref may be larger than its loops need, and the op may never run.
bool haveAgreeingSizes(linalg::LinalgOp op, ValueRange operands) {
  SmallVector<int64_t> extents(op.getNumLoops(), ShapedType::kDynamic);
  bool isPlain = true;
  bool keepsShapes = true;
  for (auto [operand, old] : llvm::zip_equal(operands, op->getOpOperands())) {
    auto type = dyn_cast<ShapedType>(operand.getType());
    if (!isa_and_present<MemRefType, RankedTensorType>(type))
      continue;
    keepsShapes &= type.getShape() == op.getShape(&old);
    for (auto [expr, size] :
         llvm::zip_equal(op.getMatchingIndexingMap(&old).getResults(), type.getShape())) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      isPlain &= loop != nullptr;
      if (!loop || ShapedType::isDynamic(size))
        continue;
      int64_t known = std::exchange(extents[loop.getPosition()], size);
      isPlain &= ShapedType::isDynamic(known) || known == size;
    }
  }
  // These compare their operands' shapes, in which `?` differs from any number.
  return keepsShapes ||
         (isPlain &&
          !isa<linalg::BroadcastOp, linalg::MapOp, linalg::ReduceOp, linalg::TransposeOp>(
              op.getOperation()));
}

} // namespace

Value sharpenAllocation(Operation *op, OpBuilder &b) {
  auto type = cast<MemRefType>(op->getResult(0).getType());
  if (!type.getLayout().isIdentity())
    return nullptr;
  SmallVector<OpFoldResult> sizes = getMixedValues(type.getShape(), op->getOperands(), b);
  if (!takeConstants(sizes, 0))
    return nullptr;
  auto [shape, dynamicSizes] = decomposeMixedValues(sizes);
  // A count of bytes that overflows must fail when the program runs.
  constexpr uint64_t kMaxElements = uint64_t{1} << 48;
  uint64_t elements = 1;
  for (int64_t size : shape)
    elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(size, 1));
  if (elements > kMaxElements)
    return nullptr;
  Operation *sharp = b.clone(*op);
  sharp->getResult(0).setType(type.clone(shape));
  if (auto alloc = dyn_cast<memref::AllocOp>(sharp))
    alloc.getDynamicSizesMutable().assign(dynamicSizes);
  else
    cast<memref::AllocaOp>(sharp).getDynamicSizesMutable().assign(dynamicSizes);
  return memref::CastOp::create(b, op->getLoc(), type, sharp->getResult(0));
}

Value sharpenSubview(memref::SubViewOp op, OpBuilder &b) {
  Value source = beforeForgetting(op.getSource());
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets(), sizes = op.getMixedSizes();
  SmallVector<OpFoldResult> steps = op.getMixedStrides();
  bool changed = source != op.getSource();
  changed |= takeConstants(offsets, 0);
  changed |= takeConstants(sizes, 0);
  changed |= takeConstants(steps, 1);
  if (!changed)
    return nullptr;
  auto whole = cast<MemRefType>(source.getType());
  auto numbersOf = [](ArrayRef<OpFoldResult> mixed) { return decomposeMixedValues(mixed).first; };
  llvm::SmallBitVector dropped = droppedDims(op, op.getType());
  // If only some unit dimensions go, upstream's verifier guesses which, and may guess others.
  if ((dropped.any() && std::cmp_not_equal(llvm::count(numbersOf(sizes), 1), dropped.count())) ||
      !verifyInBoundsSlice(whole.getShape(), numbersOf(offsets), numbersOf(sizes), numbersOf(steps))
           .isValid)
    return nullptr;
  MemRefType full = memref::SubViewOp::inferResultType(whole, offsets, sizes, steps);
  auto [fullStrides, offset] = full.getStridesAndOffset();
  SmallVector<int64_t> shape, strides;
  for (llvm::SmallBitVector kept = ~dropped; unsigned dim : kept.set_bits()) {
    shape.push_back(full.getDimSize(dim));
    strides.push_back(fullStrides[dim]);
  }
  auto type = MemRefType::get(shape, full.getElementType(),
                              StridedLayoutAttr::get(b.getContext(), offset, strides),
                              full.getMemorySpace());
  if (!memref::CastOp::areCastCompatible(type, op.getType()))
    return nullptr;
  Value sharp = memref::SubViewOp::create(b, op.getLoc(), type, source, offsets, sizes, steps);
  return folded<memref::CastOp>(b, op.getLoc(), op.getType(), sharp);
}

bool skipCasts(Operation *op, RewriterBase &rewriter) {
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), beforeForgetting);
  // The value that it stores may be a memref too.
  if (isa<memref::StoreOp>(op))
    operands[0] = op->getOperand(0);
  if (llvm::equal(operands, op->getOperands()))
    return false;
  if (isa<memref::CopyOp>(op) &&
      failed(verifyCompatibleShape(operands[0].getType(), operands[1].getType())))
    return false;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op); loops && !haveAgreeingSizes(loops, operands))
    return false;
  for (auto [use, operand] : llvm::zip_equal(op->getOpOperands(), operands)) {
    Value cast = use.get();
    rewriter.modifyOpInPlace(op, [&] { use.set(operand); });
    if (cast.use_empty())
      rewriter.eraseOp(cast.getDefiningOp());
  }
  return true;
}

bool eraseCopyOntoItself(memref::CopyOp op, RewriterBase &rewriter) {
  if (op.getSource() != op.getTarget())
    return false;
  rewriter.eraseOp(op);
  return true;
}

} // namespace pleat::upstream
