#include "Checks/Checker.h"
#include "Support/Steps.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::checks {
namespace {

Value spellInArith(FoldingBuilder &b, Operation *op) {
  Type type = op->getResult(0).getType();
  if (isa<index::ConstantOp, index::BoolConstantOp>(op))
    return arith::ConstantOp::create(b, op->getAttrOfType<TypedAttr>("value"));
  if (isa<index::SizeOfOp>(op))
    return b.index(bitsOf(type));
  if (isa<index::CastSOp, index::CastUOp>(op)) {
    // Unlike these, the casts of arith take no integer that has a sign in its type.
    auto signless = [&](Type each) {
      return each.isInteger() ? b.getIntegerType(each.getIntOrFloatBitWidth()) : each;
    };
    auto relabel = [&](Value value, Type to) {
      return value.getType() == to ? value : b.relabel(to, value);
    };
    Value source = relabel(op->getOperand(0), signless(op->getOperand(0).getType()));
    return relabel(isa<index::CastSOp>(op)
                       ? arith::IndexCastOp::create(b, signless(type), source).getOut()
                       : arith::IndexCastUIOp::create(b, signless(type), source),
                   type);
  }
  if (auto test = dyn_cast<index::CmpOp>(op))
    return arith::CmpIOp::create(b, *arith::symbolizeCmpIPredicate(stringifyEnum(test.getPred())),
                                 test.getLhs(), test.getRhs());
  // The others differ only in a letter of their names.
  StringRef name = op->getName().stripDialect();
  return b.create(op->getLoc(), b.getStringAttr("arith." + name + "i"), op->getOperands(), {type})
      ->getResult(0);
}

bool holdsIndices(Type type) { return getElementTypeOrSelf(type).isIndex(); }

/// Whether `op` may need a test of each element.
bool needsBody(Operation *op, const Options &options) {
  return (options.checkBounds && mayTrap(op)) ||
         (options.indexBits < 64 && touches(op, holdsIndices));
}

/// Gives an elementwise op on tensors, or a named linalg op, a body that checks can stand in.
void openBody(Operation *op, const Options &options) {
  FoldingBuilder b(op);
  auto named = dyn_cast<linalg::LinalgOp>(op);
  if (named && !isa<linalg::GenericOp>(op) &&
      llvm::any_of(named.getBlock()->without_terminator(),
                   [&](Operation &inner) { return needsBody(&inner, options); })) {
    auto generic = linalg::GenericOp::create(b, op->getResultTypes(), named.getDpsInputs(),
                                             named.getDpsInits(), named.getIndexingMapsArray(),
                                             named.getIteratorTypesArray());
    generic.getRegion().takeBody(op->getRegion(0));
    for (Operation &inner : *generic.getBody())
      if (!inner.getLoc()->findInstanceOf<FileLineColLoc>())
        inner.setLoc(op->getLoc());
    return replaceOp(op, generic);
  }
  if (!OpTrait::hasElementwiseMappableTraits(op) || op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      !needsBody(op, options))
    return;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      sizes.push_back(createDimOp(b, b.getLoc(), op->getOperand(0), dim));
  Value init = tensor::EmptyOp::create(b, type, sizes);
  // A splat goes into the body as a number.
  auto isData = [](Value operand) {
    SplatElementsAttr splat;
    return !matchPattern(operand, m_Constant(&splat));
  };
  SmallVector<Value> inputs = llvm::filter_to_vector(op->getOperands(), isData);
  auto generic = linalg::GenericOp::create(
      b, type, inputs, init,
      SmallVector<AffineMap>(inputs.size() + 1, b.getMultiDimIdentityMap(type.getRank())),
      SmallVector<utils::IteratorType>(type.getRank(), utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        IRMapping mapping;
        mapping.map(inputs, elements.drop_back());
        for (Value operand : op->getOperands())
          if (SplatElementsAttr splat; matchPattern(operand, m_Constant(&splat)))
            mapping.map(operand,
                        arith::ConstantOp::create(body, loc, splat.getSplatValue<TypedAttr>()));
        Operation *scalar = body.clone(*op, mapping);
        scalar->getResult(0).setType(type.getElementType());
        linalg::YieldOp::create(body, loc, scalar->getResults());
      });
  replaceOp(op, generic);
}

/// Only a padding with one number is compiled so that it may be negative, and cut elements off.
/// Another becomes a slice, and a padding that is not negative.
void separateCuts(tensor::PadOp op) {
  auto isNatural = [](OpFoldResult each) { return getConstantIntValue(each).value_or(-1) >= 0; };
  SmallVector<OpFoldResult> lows = op.getMixedLowPad(), highs = op.getMixedHighPad();
  if ((llvm::all_of(lows, isNatural) && llvm::all_of(highs, isNatural)) ||
      (op.getConstantPaddingValue() && !isa<VectorType>(op.getType().getElementType()) &&
       llvm::all_of(*op.getBody(), [](Operation &inner) {
         return isa<arith::ConstantOp, tensor::YieldOp>(inner);
       })))
    return;
  FoldingBuilder b(op);
  Value zero = b.index(0);
  SmallVector<OpFoldResult> offsets, sizes;
  for (auto [dim, low, high] : llvm::enumerate(lows, highs)) {
    Value before = b.valueOf(low);
    Value after = b.valueOf(high);
    Value size = createDimOp(b, b.getLoc(), op.getSource(), static_cast<int64_t>(dim));
    Value total = arith::AddIOp::create(b, arith::AddIOp::create(b, size, before), after);
    auto clamp = [&](Value value, Value most) -> Value {
      return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, value, zero), most);
    };
    Value start = clamp(arith::SubIOp::create(b, zero, before), size);
    Value added = clamp(before, total);
    Value rest = arith::SubIOp::create(b, total, added);
    Value kept = clamp(rest, arith::SubIOp::create(b, size, start));
    offsets.push_back(start);
    sizes.push_back(kept);
    low = added, high = Value(arith::SubIOp::create(b, rest, kept));
  }
  Value slice =
      tensor::ExtractSliceOp::create(b, op.getSource(), offsets, sizes,
                                     SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
  auto padded = tensor::PadOp::create(b, Type(), slice, lows, highs);
  padded.getRegion().takeBody(op.getRegion());
  IRRewriter(b).replaceOpWithNewOp<tensor::CastOp>(op, op.getType(), padded);
}

/// Computes in `i64` what has no test of its own for an `index` that wraps round.
void widenIndices(Operation *op) {
  if (!isa<arith::AddUIExtendedOp, arith::MulSIExtendedOp, arith::MulUIExtendedOp,
           math::CountLeadingZerosOp, math::CountTrailingZerosOp, math::CtPopOp, math::AbsIOp,
           math::IPowIOp, vector::ContractionOp, vector::MultiDimReductionOp,
           vector::OuterProductOp, vector::ReductionOp, vector::ScanOp>(op) ||
      !getElementTypeOrSelf(op->getResult(0)).isIndex())
    return;
  computeIn<arith::IndexCastOp, arith::IndexCastOp>(IntegerType::get(op->getContext(), 64), op,
                                                    holdsIndices);
}

/// `arith`, in which the lane numbers are checked, takes no integer that has a sign of its own.
template <typename GatherOrScatter>
void makeLaneNumbersSignless(GatherOrScatter op) {
  VectorType type = op.getIndexVectorType();
  if (type.getElementType().isSignlessIntOrIndex())
    return;
  FoldingBuilder b(op.getLoc(), withItsMask(op));
  Value numbers = vector::BitCastOp::create(
      b, type.clone(b.getIntegerType(type.getElementTypeBitWidth())), op.getIndices());
  if (type.getElementType().isUnsignedInteger())
    numbers = arith::IndexCastUIOp::create(b, type.clone(b.getIndexType()), numbers);
  op.getIndicesMutable().assign(numbers);
}

/// A promise that is broken would let LLVM drop a check, or choose an instruction that traps.
void dropPromises(Operation *op) {
  IRRewriter rewriter(op);
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(op->getContext(), {}));
  if (isa<arith::ArithDialect>(op->getDialect()))
    op->removeAttr("isExact");
  if (isa<vector::VectorDialect>(op->getDialect()) || isa<memref::LoadOp, memref::StoreOp>(op)) {
    op->removeAttr("alignment");
  } else if (isa<memref::AssumeAlignmentOp, memref::DistinctObjectsOp>(op)) {
    rewriter.replaceOp(op, op->getOperands());
  } else if (auto poison = dyn_cast<ub::PoisonOp>(op);
             poison && bitsOf(poison.getType()) &&
             (isa<VectorType>(poison.getType()) || !isa<ShapedType>(poison.getType()))) {
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, rewriter.getZeroAttr(poison.getType()));
  }
}

} // namespace

void prepare(ModuleOp module, const Options &options) {
  for (Operation *op : collect<Operation *>(module)) {
    if (isa<index::IndexDialect>(op->getDialect())) {
      FoldingBuilder b(op);
      replaceOp(op, spellInArith(b, op));
    } else if (options.checkBounds) {
      dropPromises(op);
    }
  }
  module.walk(makeLaneNumbersSignless<vector::GatherOp>);
  module.walk(makeLaneNumbersSignless<vector::ScatterOp>);
  llvm::for_each(collect<tensor::PadOp>(module), separateCuts);
  if (options.indexBits < 64)
    llvm::for_each(collect<Operation *>(module), widenIndices);
  for (Operation *op : collect<Operation *>(module))
    openBody(op, options);
}

} // namespace pleat::checks
