#include "Dialect/Lanes/Transforms.h"
#include "Registers/Matrix/MatrixBuilder.h"
#include "Registers/Steps.h"
#include "Registers/VectorAccess.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vector;

namespace pleat::registers {
namespace {

/// A scan of more steps than this is a loop.
constexpr int64_t kMaxUnrolledSteps = 64;

/// `arith` takes only signless integers, so `op` is given those.
void dropSignedness(Operation *op) {
  Operation *root = withItsMask(op);
  VectorBuilder b(root);
  auto retype = [&](Value value, Type element) -> Value {
    Type type = withElement(value.getType(), element);
    return isa<VectorType>(type) ? BitCastOp::create(b, type, value) : b.recast(value, element);
  };
  auto signless = [&](Type type) { return b.getIntegerType(getElementBits(type)); };
  bool isIndexed = isa<GatherOp, ScatterOp>(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Type type = operand.get().getType();
    if (lanes::hasSignedness(type) && !isa<MemRefType, TensorType>(type))
      operand.set(retype(operand.get(), signless(type)));
    // The lane numbers are the first vector, and the data that follows is only moved.
    if (isIndexed && isa<VectorType>(type))
      return;
  }
  b.setInsertionPointAfter(root);
  for (auto [own, result] : llvm::zip_equal(op->getResults(), root->getResults())) {
    Type element = getElementTypeOrSelf(result);
    if (!lanes::hasSignedness(element))
      continue;
    own.setType(withElement(own.getType(), signless(element)));
    result.setType(own.getType());
    Value restored = retype(result, element);
    result.replaceAllUsesExcept(restored, restored.getDefiningOp());
  }
}

/// LLVM takes the elements of an expanding load or a compressing store to lie side by side.
template <typename Op>
void packByIndices(Op op) {
  if (!op.getIndices().empty() && op.getMemRefType().isLastDimUnitStride())
    return;
  VectorBuilder b(op);
  auto line = VectorType::get(countElements(op.getVectorType()), b.getI32Type());
  Value ones = arith::ExtUIOp::create(b, line, b.reshape(op.getMask(), line.clone(b.getI1Type())));
  Value start = b.zero(VectorType::get({}, b.getI32Type()));
  auto before = ScanOp::create(b, CombiningKind::ADD, ones, start, 0, /*inclusive=*/false);
  Value numbers = b.reshape(before.getDest(), op.getVectorType().clone(b.getI32Type()));
  if constexpr (std::is_same_v<Op, ExpandLoadOp>)
    op->replaceAllUsesWith(GatherOp::create(b, op.getType(), op.getBase(), op.getIndices(), numbers,
                                            op.getMask(), op.getPassThru()));
  else
    ScatterOp::create(b, Type(), op.getBase(), op.getIndices(), numbers, op.getMask(),
                      op.getValueToStore());
  op.erase();
}

/// Leaves a `vector.mask` only around the contractions and outer products that add to a matrix.
void removeMask(MaskOp masking, const CodegenOptions &options) {
  Operation *masked = masking.getMaskableOp();
  auto product = dyn_cast_if_present<OuterProductOp>(masked);
  bool hasSum = isa_and_present<ContractionOp>(masked) || (product && product.getAcc());
  if (hasSum && touchesMatrix(masked))
    return;
  if (hasSum && product)
    return expandOuterProduct(product);
  VectorBuilder b(masking);
  Value mask = masking.getMask();
  Value other = masking.getPassthru();
  if (masked) {
    TypeSwitch<Operation *>(masked)
        .Case<TransferReadOp, TransferWriteOp>([&](auto op) {
          op.getMaskMutable().assign(b.both(op.getMask(), mask));
          mask = other ? lanes::spreadTransferMask(b, op, mask) : mask;
        })
        .Case([&](GatherOp op) { op.getMaskMutable().set(b.both(op.getMask(), mask)); })
        .Case<ReductionOp, MultiDimReductionOp>([&](auto op) {
          Value source = op->getOperand(0);
          Value neutral = b.neutral(op.getKind(), source.getType());
          op->setOperand(0, arith::SelectOp::create(b, mask, source, neutral));
          if constexpr (requires { op.getFastmath(); })
            op.setFastmath(admitNeutrals(op.getFastmath()));
        })
        .Case([&](ContractionOp op) {
          op.replaceAllUsesWith(expandContraction(b, op, mask, options));
        })
        // As with upstream's tiles.
        .Case([&](OuterProductOp op) { other = touchesMatrix(op) ? b.zero(op.getType()) : other; });
    if (!hasSum)
      masked->moveBefore(masking);
  }
  SmallVector<Value> results(masking.getMaskBlock()->getTerminator()->getOperands());
  if (other && lanes::getShape(mask.getType()) == lanes::getShape(other.getType()))
    results[0] = arith::SelectOp::create(b, mask, results[0], other);
  replaceOp(masking, results);
}

void expandMask(Operation *op, ArrayRef<Value> bounds) {
  VectorBuilder b(op);
  Type type = op->getResult(0).getType();
  // A mask with no dimensions has one bound.
  ArrayRef<int64_t> shape = shapeOf(type);
  Sizes sizes = shape.empty() ? Sizes{1} : Sizes(shape);
  Value mask = b.maskBelow(sizes, bounds);
  replaceOp(op, mask ? b.reshape(mask, type) : b.constant(type, b.getBoolAttr(true)));
}

void printFrom(VectorBuilder &b, Value memory, SmallVector<Value> indices) {
  if (std::ssize(indices) == cast<MemRefType>(memory.getType()).getRank()) {
    PrintOp::create(b, memref::LoadOp::create(b, memory, indices), PrintPunctuation::NoPunctuation);
    return;
  }
  PrintOp::create(b, PrintPunctuation::Open);
  {
    OpBuilder::InsertionGuard guard(b);
    indices.push_back(b.enterLoop(foldedSize(b, b.getLoc(), memory, std::ssize(indices))));
    auto separate = scf::IfOp::create(b, b.is(indices.back(), IntTest::ne, 0));
    b.setInsertionPointToStart(separate.thenBlock());
    PrintOp::create(b, PrintPunctuation::Comma);
    b.setInsertionPointAfter(separate);
    printFrom(b, memory, indices);
  }
  PrintOp::create(b, PrintPunctuation::Close);
}

void expandPrint(PrintOp op) {
  auto type = op.getSource() ? dyn_cast<VectorType>(op.getSource().getType()) : nullptr;
  if (!type)
    return;
  VectorBuilder b(op);
  Value source =
      type.getRank() > 0 ? op.getSource() : b.reshape(op.getSource(), vectorOrScalar(1, type));
  Value memory = b.allocate(source.getType());
  b.writeWhole(source, memory);
  printFrom(b, memory, {});
  if (op.getPunctuation() != PrintPunctuation::NoPunctuation)
    PrintOp::create(b, op.getPunctuation());
  op.erase();
}

void expandScan(ScanOp op) {
  VectorBuilder b(op);
  VectorType type = op.getSourceType();
  Type sliceType = op.getInitialValueType();
  auto dim = static_cast<unsigned>(op.getReductionDim());
  int64_t steps = type.getDimSize(dim);
  Sizes across = llvm::to_vector(llvm::seq(type.getRank()));
  across.erase(across.begin() + dim);
  Value first = op.getInclusive() ? b.neutral(op.getKind(), sliceType) : op.getInitialValue();

  if (isLarge(type) || steps > kMaxUnrolledSteps) {
    Box from = Box::whole(b, b.keepInMemory(op.getSource()));
    Box to = Box::whole(b, b.allocate(type));
    from.dims = to.dims = SmallVector<unsigned>(across.begin(), across.end());
    auto loop = scf::ForOp::create(b, b.index(0), b.index(steps), b.index(1), first);
    b.setInsertionPointToStart(loop.getBody());
    from.indices[dim] = to.indices[dim] = loop.getInductionVar();
    Value before = loop.getRegionIterArg(0);
    Value after = b.combine(op.getKind(), before, from.read(b, shapeOf(sliceType)));
    to.write(b, op.getInclusive() ? after : before);
    scf::YieldOp::create(b, after);
    b.setInsertionPoint(op);
    to.indices[dim] = b.index(steps - 1);
    return replaceOp(op, {b.readWhole(to.memory, type), to.read(b, shapeOf(sliceType))});
  }
  SmallVector<Value> slices;
  Sizes origin(type.getRank());
  for (Value sum = first; origin[dim] < steps; ++origin[dim]) {
    Value slice = b.arrange(op.getSource(), across, sliceType, origin);
    Value next = op.getInclusive() && slices.empty() ? slice : b.combine(op.getKind(), sum, slice);
    slices.push_back(op.getInclusive() ? next : sum);
    sum = next;
  }
  int64_t inner = llvm::product_of(type.getShape().drop_front(dim + 1));
  auto lanes = llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t lane) {
    return Lane{slices[lane / inner % steps], lane / inner / steps * inner + lane % inner};
  });
  replaceOp(op, {b.view(lanes, type), slices.back()});
}

/// A position that is out of range gives poison, but must not reach outside memory.
void extractThroughMemory(ExtractOp op) {
  VectorBuilder b(op);
  Box place = Box::whole(b, b.keepInMemory(op.getSource()));
  for (auto [index, position, size] :
       llvm::zip(place.indices, op.getMixedPosition(), op.getSourceVectorType().getShape()))
    index = folded<arith::MinUIOp>(b, b.valueOf(position), b.index(size - 1));
  place.dims.erase(place.dims.begin(), place.dims.begin() + op.getNumIndices());
  replaceOp(op, b.reshape(place.read(b, shapeOf(op.getType())), op.getType()));
}

void insertBySelecting(InsertOp op) {
  VectorBuilder b(op);
  VectorType type = op.getDestVectorType();
  VectorType coordinates =
      type.clone(b.getIntegerType(llvm::isInt<32>(type.getNumElements()) ? 32 : 64));
  Value mask;
  for (auto [dim, position] : llvm::enumerate(op.getMixedPosition())) {
    Value wanted = b.castInteger(b.valueOf(position), coordinates.getElementType());
    mask = b.both(mask,
                  b.is(b.coordinate(coordinates, dim), IntTest::eq, b.splat(wanted, coordinates)));
  }
  replaceOp(op, arith::SelectOp::create(b, mask, BroadcastOp::create(b, type, op.getValueToStore()),
                                        op.getDest())
                    .getResult());
}

} // namespace

void expandOuterProduct(OuterProductOp op) {
  auto [root, mask] = getRootAndMask(op);
  VectorBuilder b(root);
  VectorType type = op.getResultVectorType();
  bool isAxpy = type.getRank() == 1;
  Value left = isAxpy ? op.getLhs() : b.arrange(op.getLhs(), {0, -1}, type);
  Value right = isAxpy ? b.splat(op.getRhs(), type) : b.arrange(op.getRhs(), {-1, 0}, type);
  Value sum = op.getAcc();
  if (!sum)
    return replaceOp(root, b.combine(CombiningKind::MUL, left, right));
  bool fuses = op.getKind() == CombiningKind::ADD && type.getElementType().isFloat();
  Value all = fuses ? FMAOp::create(b, left, right, sum)
                    : b.combine(op.getKind(), b.combine(CombiningKind::MUL, left, right), sum);
  replaceOp(root, mask ? arith::SelectOp::create(b, mask, all, sum) : all);
}

void simplifyOps(ModuleOp module, const CodegenOptions &options) {
  for (Operation *each : collect<Operation *>(module))
    TypeSwitch<Operation *>(each)
        .Case<ReductionOp, MultiDimReductionOp, ScanOp, OuterProductOp, GatherOp, ScatterOp>(
            [](Operation *op) { dropSignedness(op); })
        .Case<ExpandLoadOp, CompressStoreOp>([](auto op) { packByIndices(op); });
  // These go before the ops that make their masks, which can then still be recognized.
  for (MaskOp op : collect<MaskOp>(module))
    removeMask(op, options);
  auto needsHelp = [&](Operation *op, Type whole) {
    return !isRegister(options.target, whole) && !lanes::getMovement(op->getResult(0));
  };
  for (Operation *each : collect<Operation *>(module)) {
    if (touchesScalable(each) && !isa<OuterProductOp, PrintOp>(each))
      continue;
    VectorBuilder b(each);
    TypeSwitch<Operation *>(each)
        .Case([&](OuterProductOp op) {
          if (!isMatrix(op.getType()))
            expandOuterProduct(op);
        })
        .Case([](CreateMaskOp op) { expandMask(op, SmallVector<Value>(op.getOperands())); })
        .Case([&](ConstantMaskOp op) {
          expandMask(op, llvm::map_to_vector(op.getMaskDimSizes(),
                                             [&](int64_t size) { return b.index(size); }));
        })
        .Case([&](StepOp op) {
          if (!isLarge(op.getType()))
            replaceOp(op, b.coordinate(op.getType(), 0));
        })
        .Case(expandPrint)
        .Case(expandScan)
        .Case([&](ExtractOp op) {
          if (needsHelp(op, op.getSourceVectorType()))
            extractThroughMemory(op);
        })
        .Case([&](InsertOp op) {
          if (needsHelp(op, op.getType()))
            insertBySelecting(op);
        });
  }
}

} // namespace pleat::registers
