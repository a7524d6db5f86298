// Upstream lowers most of `tosa`. The ops that it makes slow become those of `array`.

#include "Tosa/Lower.h"

#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"
#include "Upstream/Tosa.h"
#include "pleat/Dialect/Array/Array.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

using namespace mlir;

namespace pleat {
namespace {

SmallVector<Operation *> collectTosaOps(ModuleOp module) {
  return llvm::filter_to_vector(collect<Operation *>(module), [](Operation *op) {
    return isa_and_present<tosa::TosaDialect>(op->getDialect());
  });
}

InFlightDiagnostic refuseTosaOp(Operation *op) {
  return emitError(op->getLoc()) << "cannot compile '" << op->getName() << "'";
}

/// Upstream's patterns take these things for granted.
bool hasPlainTensors(Operation *op) {
  for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                      llvm::to_vector(op->getResultTypes()))) {
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor || (tensor.hasRank() && tensor.getElementType().isIntOrFloat()))
      continue;
    refuseTosaOp(op) << " on " << type << ": it needs a rank, and integers or floats";
    return false;
  }
  return true;
}

Value castTensor(FoldingBuilder &b, Value tensor, Type type) {
  return tensor.getType() == type ? tensor : tensor::CastOp::create(b, type, tensor);
}

/// values[n, indices[n, w], c] = input[n, w, c]
void lowerTosaScatter(tosa::ScatterOp op) {
  if (!array::isNumber(getElementTypeOrSelf(op.getInput())))
    return;
  FoldingBuilder b(op);
  auto type = cast<RankedTensorType>(op.getIndices().getType());
  Value indices = tensor::ExpandShapeOp::create(
      b, type.clone({type.getDimSize(0), type.getDimSize(1), 1}), op.getIndices(),
      ArrayRef<ReassociationIndices>{{0}, {1, 2}},
      llvm::to_vector(llvm::concat<OpFoldResult>(foldedSizes(b, op.getLoc(), op.getIndices()),
                                                 SmallVector<OpFoldResult>{b.getIndexAttr(1)})));
  replaceOp(op, array::ScatterOp::create(b, op.getType(), array::Combiner::Set, op.getValuesIn(),
                                         op.getInput(), indices, ArrayRef<int64_t>{1},
                                         ArrayRef<int64_t>{0, array::kNoDimension, 2}));
}

Values transformAlong(FoldingBuilder &b, ValueRange parts, uint64_t axis, bool isInverse) {
  Type type = parts[0].getType();
  return array::FftOp::create(b, type, type, parts[0], parts[1], axis, isInverse)->getResults();
}

/// Replaces `op` by the transform of the columns of `parts`, whose rows have been transformed.
void finishTransform(FoldingBuilder &b, Operation *op, ValueRange parts, bool isInverse) {
  Values results = transformAlong(b, parts, 1, isInverse);
  for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
    result = castTensor(b, result, type);
  replaceOp(op, results);
}

void lowerTosaFft(tosa::FFT2dOp op) {
  if (!getElementTypeOrSelf(op.getInputReal()).isF32())
    return;
  FoldingBuilder b(op);
  finishTransform(b, op, transformAlong(b, op->getOperands(), 2, op.getInverse()), op.getInverse());
}

void lowerTosaRealFft(tosa::RFFT2dOp op) {
  Value real = op.getInputReal();
  if (!getElementTypeOrSelf(real).isF32())
    return;
  FoldingBuilder b(op);
  Value zeros =
      tensor::SplatOp::create(b, real.getType(), b.real(b.getF32Type(), 0), b.dynamicSizesOf(real));
  SmallVector<OpFoldResult> sizes = foldedSizes(b, op.getLoc(), real);
  sizes[2] = getAsOpFoldResult(b.plus(b.with<arith::DivUIOp>(b.valueOf(sizes[2]), 2), b.index(1)));
  Values parts = transformAlong(b, {real, zeros}, 2, /*isInverse=*/false);
  for (Value &part : parts)
    part = tensor::ExtractSliceOp::create(b, part, SmallVector<OpFoldResult>(3, b.getIndexAttr(0)),
                                          sizes, SmallVector<OpFoldResult>(3, b.getIndexAttr(1)));
  finishTransform(b, op, parts, /*isInverse=*/false);
}

/// The conversion changes only the signs of elements.
void respellSignCast(UnrealizedConversionCastOp op) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return;
  Value source = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (!isa<TensorType>(type) || !tensor::BitcastOp::areCastCompatible(source.getType(), type))
    return;
  FoldingBuilder b(op);
  replaceOp(op, tensor::BitcastOp::create(b, type, source));
}

} // namespace

LogicalResult lowerTosa(ModuleOp module) {
  SmallVector<Operation *> ops = collectTosaOps(module);
  if (ops.empty())
    return success();
  if (llvm::count_if(ops, hasPlainTensors) != std::ssize(ops))
    return failure();
  module.getContext()
      ->loadDialect<arith::ArithDialect, array::ArrayDialect, linalg::LinalgDialect,
                    math::MathDialect, ml_program::MLProgramDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
  module.getContext()->getOrLoadDialect("index");
  llvm::for_each(collect<tosa::ScatterOp>(module), lowerTosaScatter);
  llvm::for_each(collect<tosa::FFT2dOp>(module), lowerTosaFft);
  llvm::for_each(collect<tosa::RFFT2dOp>(module), lowerTosaRealFft);
  if (failed(upstream::convertTosa(module)))
    return failure();
  llvm::for_each(collect<UnrealizedConversionCastOp>(module), respellSignCast);

  ops = collectTosaOps(module);
  for (Operation *op : llvm::reverse(ops))
    if (isOpTriviallyDead(op))
      op->erase();
  ops = collectTosaOps(module);
  for (Operation *op : ops)
    if (!isa<tosa::ConstShapeOp>(op) || llvm::all_of(ops, llvm::IsaPred<tosa::ConstShapeOp>))
      refuseTosaOp(op) << ": MLIR has no lowering for it with these operands and attributes";
  return success(ops.empty());
}

} // namespace pleat
