#include "Registers/Access.h"
#include "Registers/Steps.h"
#include "Support/Steps.h"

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

Value expandOuterProduct(VectorBuilder &b, OuterProductOp op) {
  VectorType type = op.getResultVectorType();
  bool isAxpy = type.getRank() == 1;
  Value left = isAxpy ? op.getLhs() : b.arrange(op.getLhs(), {0, -1}, type);
  Value right = isAxpy ? b.splat(op.getRhs(), type) : b.arrange(op.getRhs(), {-1, 0}, type);
  if (op.getAcc() && op.getKind() == CombiningKind::ADD && isa<FloatType>(type.getElementType()))
    return FMAOp::create(b, left, right, op.getAcc());
  Value product = b.combine(CombiningKind::MUL, left, right);
  return op.getAcc() ? b.combine(op.getKind(), product, op.getAcc()) : product;
}

void removeMask(MaskOp masking, const CodegenOptions &options) {
  VectorBuilder b(masking);
  Value mask = masking.getMask();
  Operation *masked = masking.getMaskableOp();
  Operation *yield = masking.getMaskBlock()->getTerminator();
  auto select = [&](Value chosen, Value other) -> Value {
    return arith::SelectOp::create(b, mask, chosen, other);
  };
  if (masked) {
    masked->moveBefore(masking);
    b.setInsertionPoint(masked);
    TypeSwitch<Operation *>(masked)
        .Case<TransferReadOp, TransferWriteOp>(
            [&](auto op) { op.getMaskMutable().assign(b.bothMasks(op.getMask(), mask)); })
        .Case([&](GatherOp op) { op.getMaskMutable().set(b.bothMasks(op.getMask(), mask)); })
        .Case<ReductionOp, MultiDimReductionOp>([&](auto op) {
          Value source = op->getOperand(0);
          op->setOperand(0, select(source, b.neutral(op.getKind(), source.getType())));
        })
        .Case([&](ContractionOp op) { replaceOp(op, expandContraction(b, op, mask, options)); })
        .Case([&](OuterProductOp op) {
          Value all = expandOuterProduct(b, op);
          replaceOp(op, op.getAcc() ? select(all, op.getAcc()) : all);
        });
  }
  b.setInsertionPoint(masking);
  SmallVector<Value> results(yield->getOperands());
  if (masking.getPassthru() && shapeOf(mask.getType()) == shapeOf(results[0].getType()))
    results[0] = select(results[0], masking.getPassthru());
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
  Value zero = b.index(0);
  Value size = b.createOrFold<memref::DimOp>(memory, b.index(std::ssize(indices)));
  auto loop = scf::ForOp::create(b, zero, size, b.index(1));
  b.setInsertionPointToStart(loop.getBody());
  indices.push_back(loop.getInductionVar());
  auto separate = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, indices.back(), zero));
  b.setInsertionPointToStart(separate.thenBlock());
  PrintOp::create(b, PrintPunctuation::Comma);
  b.setInsertionPointAfter(separate);
  printFrom(b, memory, indices);
  b.setInsertionPointAfter(loop);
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
    Place from = Place::whole(b, b.keepInMemory(op.getSource()));
    Place to = Place::whole(b, b.allocate(type));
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
  Place place = Place::whole(b, b.keepInMemory(op.getSource()));
  for (auto [index, position, size] :
       llvm::zip(place.indices, op.getMixedPosition(), op.getSourceVectorType().getShape()))
    index = b.createOrFold<arith::MinUIOp>(getValueOrCreateConstantIndexOp(b, b.getLoc(), position),
                                           b.index(size - 1));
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
    Value wanted = b.castInteger(getValueOrCreateConstantIndexOp(b, b.getLoc(), position),
                                 coordinates.getElementType());
    mask = b.bothMasks(mask, arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                                   b.coordinate(coordinates, dim),
                                                   b.splat(wanted, coordinates)));
  }
  replaceOp(op, arith::SelectOp::create(b, mask, BroadcastOp::create(b, type, op.getValueToStore()),
                                        op.getDest())
                    .getResult());
}

} // namespace

void simplifyOps(ModuleOp module, const CodegenOptions &options) {
  // These come first, while their masks can still be recognized.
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
        .Case([&](OuterProductOp op) { replaceOp(op, expandOuterProduct(b, op)); })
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
