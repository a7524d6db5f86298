// The ops that upstream cannot convert to LLVM, or converts wrongly.

#include "Backend/Steps.h"
#include "Support/Elements.h"
#include "Support/Steps.h"

#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat {
namespace {

/// Upstream finds a dynamic size by division, and so crashes on a group that has two.
void expandWithGivenSizes(memref::ExpandShapeOp op) {
  MemRefType type = op.getResultType();
  if (type.getNumDynamicDims() < 2)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b);
  auto mixed = [&](int64_t known, Value computed) {
    return ShapedType::isStatic(known) ? OpFoldResult(b.getIndexAttr(known)) : computed;
  };
  auto [staticStrides, staticOffset] = type.getStridesAndOffset();
  SmallVector<OpFoldResult> strides(type.getRank());
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value stride = source.getStrides()[dim];
    for (int64_t part : llvm::reverse(group)) {
      Value size = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[part]);
      sizes[part] = mixed(type.getDimSize(part), size);
      strides[part] = mixed(staticStrides[part], stride);
      stride = arith::MulIOp::create(b, stride, size);
    }
  }
  op->replaceAllUsesWith(memref::ReinterpretCastOp::create(
      b, type, source.getBaseBuffer(), mixed(staticOffset, source.getOffset()), sizes, strides));
  op.erase();
}

/// Upstream would compare only the low 32 bits.
void switchOnWholeIndex(scf::IndexSwitchOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value flag = arith::IndexCastOp::create(b, b.getI64Type(), op.getArg());
  auto whole = scf::ExecuteRegionOp::create(b, op.getResultTypes());
  Region &body = whole.getRegion();
  b.createBlock(&body);
  auto adopt = [&](Region &region) {
    Block *start = &region.front();
    body.getBlocks().splice(body.end(), region.getBlocks());
    return start;
  };
  SmallVector<APInt> numbers;
  SmallVector<Block *> starts;
  for (auto [number, region] : llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    numbers.emplace_back(64, static_cast<uint64_t>(number));
    starts.push_back(adopt(region));
  }
  cf::SwitchOp::create(b, flag, adopt(op.getDefaultRegion()), ValueRange(), numbers, starts,
                       SmallVector<ValueRange>(starts.size()));
  op->replaceAllUsesWith(whole);
  op.erase();
}

/// Upstream leaves an `index` in the type of the intrinsic.
void expandIndexCarry(arith::AddUIExtendedOp op) {
  if (!getElementTypeOrSelf(op.getSum()).isIndex())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value sum = arith::AddIOp::create(b, op.getLhs(), op.getRhs());
  Value carry = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, sum, op.getLhs());
  op->replaceAllUsesWith(ValueRange{sum, carry});
  op.erase();
}

/// Upstream's formula has a -1 of 64 bits, which it extends with zeros.
void expandWideFloorDivision(arith::FloorDivSIOp op) {
  if (bytesOf(getElementTypeOrSelf(op.getType())) <= 8)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(op.getType()));
  Value quotient = arith::DivSIOp::create(b, op.getLhs(), op.getRhs());
  Value product = arith::MulIOp::create(b, quotient, op.getRhs());
  Value signs = arith::XOrIOp::create(b, op.getLhs(), op.getRhs());
  Value isInexact = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, product, op.getLhs());
  Value isNegative = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, signs, zero);
  Value excess =
      arith::ExtUIOp::create(b, op.getType(), arith::AndIOp::create(b, isInexact, isNegative));
  op->replaceAllUsesWith(arith::SubIOp::create(b, quotient, excess));
  op.erase();
}

/// Upstream converts the other tests of a float's class, but not this one.
void testForNormal(math::IsNormalOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op->replaceAllUsesWith(LLVM::IsFPClass::create(b, op.getType(), op.getOperand(), llvm::fcNormal));
  op.erase();
}

/// Prints `number` in decimal, a digit at a time. The first digit carries the sign.
void printDigits(ImplicitLocOpBuilder &b, Value number, bool isSigned) {
  using enum arith::CmpIPredicate;
  Type type = number.getType();
  Value zero = arith::ConstantIntOp::create(b, type, 0);
  Value one = arith::ConstantIntOp::create(b, type, 1);
  Value ten = arith::ConstantIntOp::create(b, type, 10);
  Value isNegative = arith::CmpIOp::create(b, isSigned ? slt : ult, number, zero);
  Value size =
      arith::SelectOp::create(b, isNegative, arith::SubIOp::create(b, zero, number), number);
  Value tenth = arith::DivUIOp::create(b, size, ten);
  auto loop = [&](Value start, arith::CmpIPredicate test, Value bound, auto next) -> Value {
    auto before = [&](OpBuilder &, Location, ValueRange place) {
      scf::ConditionOp::create(b, arith::CmpIOp::create(b, test, place[0], bound), place);
    };
    auto after = [&](OpBuilder &, Location, ValueRange place) {
      scf::YieldOp::create(b, next(place[0]));
    };
    return scf::WhileOp::create(b, TypeRange(type), ValueRange(start), before, after).getResult(0);
  };
  Value first = loop(one, ule, tenth,
                     [&](Value place) -> Value { return arith::MulIOp::create(b, place, ten); });
  loop(first, ne, zero, [&](Value place) -> Value {
    Value digit = arith::RemUIOp::create(b, arith::DivUIOp::create(b, size, place), ten);
    Value negates =
        arith::AndIOp::create(b, isNegative, arith::CmpIOp::create(b, eq, place, first));
    digit = arith::SelectOp::create(b, negates, arith::SubIOp::create(b, zero, digit), digit);
    vector::PrintOp::create(b, arith::TruncIOp::create(b, b.getI64Type(), digit).getResult(),
                            vector::PrintPunctuation::NoPunctuation);
    return arith::DivUIOp::create(b, place, ten);
  });
}

/// The runner's functions print no number of more than 64 bits.
void printWideNumber(vector::PrintOp op) {
  Value number = op.getSource();
  if (!number || !number.getType().isIntOrFloat() || bytesOf(number.getType()) <= 8)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = number.getType();
  if (type.isFloat())
    return op.getSourceMutable().assign(arith::TruncFOp::create(b, b.getF64Type(), number));
  Type signless = b.getIntegerType(type.getIntOrFloatBitWidth());
  printDigits(b, UnrealizedConversionCastOp::create(b, signless, number).getResult(0),
              !type.isUnsignedInteger());
  if (op.getPunctuation() != vector::PrintPunctuation::NoPunctuation)
    vector::PrintOp::create(b, op.getPunctuation());
  op.erase();
}

/// LLVM has no intrinsics for these, and upstream's formulas for two of them cancel near zero.
bool needsLibm(Operation *op) {
  return isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp, math::ErfOp, math::ErfcOp,
             math::ExpM1Op, math::Log1pOp>(op);
}

void callLibm(ModuleOp module) {
  RewritePatternSet libm(module.getContext());
  populateMathToLibmConversionPatterns(libm);
  math::populateExpansionPatterns(libm, {"clampf"});
  applyToSome(module, std::move(libm),
              [](Operation *op) { return needsLibm(op) || isa<math::ClampFOp>(op); });
  // Upstream splits any vector, but has names only for f32 and f64.
  for (Operation *op : llvm::filter_to_vector(collect<Operation *>(module), needsLibm)) {
    Type type = op->getResult(0).getType();
    if (!type.isF80() && !type.isF128())
      continue;
    std::string name = (op->getName().stripDialect() + (type.isF80() ? "l" : "f128")).str();
    auto b = ImplicitLocOpBuilder::atBlockBegin(op->getLoc(), module.getBody());
    if (!module.lookupSymbol(name))
      func::FuncOp::create(b, name, b.getFunctionType(type, type)).setPrivate();
    b.setInsertionPoint(op);
    op->replaceAllUsesWith(func::CallOp::create(b, name, op->getResultTypes(), op->getOperands()));
    op->erase();
  }
}

} // namespace

void expandOps(ModuleOp module) {
  MLIRContext *context = module.getContext();
  expandAtomics(module);
  module.walk(expandWithGivenSizes);
  module.walk(switchOnWholeIndex);
  module.walk(expandIndexCarry);
  module.walk(expandWideFloorDivision);
  module.walk(testForNormal);
  llvm::for_each(collect<vector::PrintOp>(module), printWideNumber);
  callLibm(module);

  RewritePatternSet rest(context);
  memref::populateExpandOpsPatterns(rest);
  memref::populateExpandStridedMetadataPatterns(rest);
  affine::populateAffineExpandIndexOpsPatterns(rest);
  arith::populateCeilFloorDivExpandOpsPatterns(rest);
  vector::populateVectorBroadcastLoweringPatterns(rest);
  applyToSome(module, std::move(rest), [](Operation *op) {
    return isa<memref::MemRefDialect, affine::AffineDialect>(op->getDialect()) ||
           isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp, vector::BroadcastOp>(
               op);
  });
}

} // namespace pleat
