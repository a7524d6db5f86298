// The ops that upstream cannot convert to LLVM, or converts wrongly.

#include "Backend/Steps.h"
#include "Support/Elements.h"
#include "Support/Placement.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat {
namespace {

Placement findPlacement(FoldingBuilder &b, Value &memory) {
  auto type = cast<MemRefType>(memory.getType());
  Placement placement;
  if (auto view = memory.getDefiningOp<memref::ReinterpretCastOp>()) {
    placement = *placement.through(b, view);
    memory = view.getSource();
  } else {
    auto fields = memref::ExtractStridedMetadataOp::create(b, memory);
    placement = {fields.getOffset(), fields.getSizes(), fields.getStrides()};
    memory = fields.getBaseBuffer();
  }
  placement.sharpen(b, type);
  return placement;
}

/// Upstream guesses which dimensions a subview drops, and finds the sizes of an expansion by
/// division.
void spellOutView(Operation *op) {
  if (!isa<memref::CollapseShapeOp, memref::ExpandShapeOp, memref::SubViewOp>(op))
    return;
  FoldingBuilder b(op);
  auto type = cast<MemRefType>(op->getResult(0).getType());
  Value memory = op->getOperand(0);
  Placement placement = *findPlacement(b, memory).through(b, op);
  replaceOp(op, placement.view(b, memory, type));
}

/// Upstream would compare only the low 32 bits.
void switchOnWholeIndex(scf::IndexSwitchOp op) {
  FoldingBuilder b(op);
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
  replaceOp(op, whole);
}

/// Upstream leaves the results of a scope in their old types.
void restoreStackAfter(memref::AllocaScopeOp scope) {
  FoldingBuilder b(scope);
  Value top = LLVM::StackSaveOp::create(b, LLVM::LLVMPointerType::get(scope.getContext()));
  b.setInsertionPoint(scope.getBodyRegion().front().getTerminator());
  LLVM::StackRestoreOp::create(b, top);
  spliceRegion(scope, scope.getBodyRegion());
}

/// Upstream leaves an `index` in the type of the intrinsic.
void expandIndexCarry(arith::AddUIExtendedOp op) {
  if (!getElementTypeOrSelf(op.getSum()).isIndex())
    return;
  FoldingBuilder b(op);
  Value sum = b.plus(op.getLhs(), op.getRhs());
  Value carry = b.is(sum, IntTest::ult, op.getLhs());
  replaceOp(op, ValueRange{sum, carry});
}

/// Upstream converts the other tests of a float's class, but not this one.
void testForNormal(math::IsNormalOp op) {
  FoldingBuilder b(op);
  replaceOp(op, LLVM::IsFPClass::create(b, op.getType(), op.getOperand(), llvm::fcNormal));
}

/// Prints `number` in decimal, a digit at a time. The first digit carries the sign.
void printDigits(FoldingBuilder &b, Value number, bool isSigned) {
  using enum arith::CmpIPredicate;
  Type type = number.getType();
  Value zero = b.integer(type, 0);
  Value one = b.integer(type, 1);
  Value ten = b.integer(type, 10);
  Value isNegative = b.is(number, isSigned ? slt : ult, zero);
  Value size = b.select(isNegative, b.minus(zero, number), number);
  Value tenth = arith::DivUIOp::create(b, size, ten);
  auto loop = [&](Value start, arith::CmpIPredicate test, Value bound, auto next) -> Value {
    auto before = [&](OpBuilder &, Location, ValueRange place) {
      scf::ConditionOp::create(b, b.is(place[0], test, bound), place);
    };
    auto after = [&](OpBuilder &, Location, ValueRange place) {
      scf::YieldOp::create(b, next(place[0]));
    };
    return scf::WhileOp::create(b, TypeRange(type), ValueRange(start), before, after).getResult(0);
  };
  Value first = loop(one, ule, tenth, [&](Value place) -> Value { return b.times(place, ten); });
  loop(first, ne, zero, [&](Value place) -> Value {
    Value digit = arith::RemUIOp::create(b, arith::DivUIOp::create(b, size, place), ten);
    Value negates = arith::AndIOp::create(b, isNegative, b.is(place, eq, first));
    digit = b.select(negates, b.minus(zero, digit), digit);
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
  FoldingBuilder b(op);
  Type type = number.getType();
  if (type.isFloat())
    return op.getSourceMutable().assign(arith::TruncFOp::create(b, b.getF64Type(), number));
  Type signless = b.getIntegerType(type.getIntOrFloatBitWidth());
  printDigits(b, b.relabel(signless, number), !type.isUnsignedInteger());
  if (op.getPunctuation() != vector::PrintPunctuation::NoPunctuation)
    vector::PrintOp::create(b, op.getPunctuation());
  op.erase();
}

/// LLVM has no intrinsics for these, and upstream's formulas for two of them cancel near zero.
bool needsLibm(Operation *op) {
  return isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp, math::ErfOp, math::ErfcOp,
             math::ExpM1Op, math::Log1pOp>(op);
}

/// The math stage leaves only f80 and f128, whose names in the C library end in `l` and `f128`.
void callLibm(ModuleOp module, Operation *op) {
  Type type = op->getResult(0).getType();
  Type element = getElementTypeOrSelf(type);
  auto vector = dyn_cast<VectorType>(type);
  if ((!element.isF80() && !element.isF128()) || (vector && vector.isScalable()))
    return;
  std::string name = (op->getName().stripDialect() + (element.isF80() ? "l" : "f128")).str();
  auto b = FoldingBuilder::atBlockBegin(op->getLoc(), module.getBody());
  if (!module.lookupSymbol(name))
    func::FuncOp::create(b, name, b.getFunctionType(element, element)).setPrivate();
  b.setInsertionPoint(op);
  SmallVector<Value> lanes{op->getOperand(0)};
  if (vector)
    lanes = vector::ToElementsOp::create(b, lanes.front()).getResults();
  for (Value &lane : lanes)
    lane = func::CallOp::create(b, name, element, lane).getResult(0);
  replaceOp(op, vector ? vector::FromElementsOp::create(b, vector, lanes) : lanes.front());
}

/// LLVM takes only an exponent of 32 bits. The floats that are left hold any of 64.
void takeRealExponent(math::FPowIOp op) {
  FoldingBuilder b(op);
  Value exponent = op.getRhs();
  if (getElementTypeOrSelf(exponent).isIndex())
    exponent = arith::IndexCastOp::create(b, withElement(op.getType(), b.getI64Type()), exponent);
  exponent = arith::SIToFPOp::create(b, op.getType(), exponent);
  replaceOp(op, math::PowFOp::create(b, op.getLhs(), exponent));
}

} // namespace

void expandOps(ModuleOp module) {
  expandAtomics(module);
  module.walk(spellOutView);
  module.walk(switchOnWholeIndex);
  module.walk(restoreStackAfter);
  module.walk(expandIndexCarry);
  module.walk(takeRealExponent);
  module.walk(testForNormal);
  llvm::for_each(collect<vector::PrintOp>(module), printWideNumber);
  for (Operation *op : llvm::filter_to_vector(collect<Operation *>(module), needsLibm))
    callLibm(module, op);
  using enum upstream::Expansion;
  upstream::expand(module, {Affine, Reshapes, RoundedDivisions});
}

} // namespace pleat
