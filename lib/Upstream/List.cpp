// Every rewrite that Pleat applies to upstream's ops outside its own stages.
// docs/internals/upstream.md says what an entry needs to get here.
//
// Left out on purpose: all folders of floats, `math`, `vector`, `tensor`, `memref`, `linalg`, `scf`
// and `affine`, and all canonicalization patterns. LLVM and the `lanes` stage do what of that pays.
// A constant's folder, through which `matchPattern` reads it, only returns its attribute.
//
// Three groups of patterns fold what they build: affine-index-ops its arithmetic on indices,
// winograd an `affine.apply` of a loop's counter, and vector-to-llvm a shuffle of one lane. Those
// of `tosa` fold their arithmetic on sizes and their casts.

#include "Upstream/List.h"

#include "Upstream/Rules.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToMLProgram/TosaToMLProgram.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/Transforms/StructuralTypeConversions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::upstream {
namespace {

//===--- How an entry is written ---===//

/// Upstream's folder of `Op`, on scalars and vectors, where `isSound` holds. On tensors, several
/// make constants of dynamic shape.
template <typename Op>
Rule borrow(bool (*isSound)(Op) = nullptr) {
  return {Op::getOperationName().str(), {TypeID::get<Op>()}, [=](Operation *op, OpBuilder &b) {
            bool applies = !isa<TensorType, BaseMemRefType>(op->getResult(0).getType()) &&
                           (!isSound || isSound(cast<Op>(op)));
            return applies ? runFolder(op, b) : Value();
          }};
}

template <typename Op>
Op viewAs(Operation *op) {
  if constexpr (std::is_pointer_v<Op>)
    return op;
  else
    return cast<Op>(op);
}

template <typename... Ops, typename Op>
Rule own(StringRef name, Value (*fold)(Op, OpBuilder &)) {
  return {name.str(), {TypeID::get<Ops>()...}, [=](Operation *op, OpBuilder &b) {
            return fold(viewAs<Op>(op), b);
          }};
}

template <typename... Ops, typename Op>
Rule own(StringRef name, bool (*simplify)(Op, RewriterBase &)) {
  return {name.str(), {TypeID::get<Ops>()...}, nullptr, [=](Operation *op, RewriterBase &rewriter) {
            return simplify(viewAs<Op>(op), rewriter);
          }};
}

const LLVMTypeConverter &toLLVM(const TypeConverter *converter) {
  return *static_cast<const LLVMTypeConverter *>(converter);
}

//===--- Conditions ---===//

/// The folder joins two truncations under the outer one's promise, which the inner never made.
bool promisesNothing(arith::TruncIOp op) {
  return op.getOverflowFlags() == arith::IntegerOverflowFlags::none;
}

} // namespace

//===--- The list ---===//

// clang-format off

ArrayRef<Rule> rules() {
  static const Rule list[] = {
      // Integer identities, and constants computed in `APInt`. None folds a division by zero.
      borrow<arith::AddIOp>(),
      borrow<arith::SubIOp>(),
      borrow<arith::MulIOp>(),
      borrow<arith::DivSIOp>(),
      borrow<arith::DivUIOp>(),
      borrow<arith::CeilDivUIOp>(),
      borrow<arith::RemSIOp>(),
      borrow<arith::RemUIOp>(),
      borrow<arith::AndIOp>(),
      borrow<arith::OrIOp>(),
      borrow<arith::XOrIOp>(),
      borrow<arith::ShLIOp>(),
      borrow<arith::ShRSIOp>(),
      borrow<arith::ShRUIOp>(),
      borrow<arith::MinSIOp>(),
      borrow<arith::MinUIOp>(),
      borrow<arith::MaxSIOp>(),
      borrow<arith::CmpIOp>(),
      borrow<arith::SelectOp>(),
      borrow<arith::ExtSIOp>(),
      borrow<arith::ExtUIOp>(),
      borrow<arith::TruncIOp>(promisesNothing),
      borrow<arith::BitcastOp>(),

      own<arith::AddIOp, arith::MulIOp>("join-constants", joinConstants),
      own<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::ExtFOp,
          arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp, math::SqrtOp>("compute-float", computeFloat),
      own<arith::IndexCastOp, arith::IndexCastUIOp>("index-cast", foldIndexCast),
      own<arith::BitcastOp, memref::CastOp, tensor::CastOp, vector::BitCastOp, vector::ShapeCastOp>(
          "undo-cast", undoCast),
      own<complex::ReOp, complex::ImOp>("take-part", takePart),
      own<tensor::ExtractOp>("take-element", takeElement),
      own<tensor::DimOp, memref::DimOp>("take-given-size", takeGivenSize),
      own<tensor::RankOp, memref::RankOp>("take-rank", takeRank),

      own<memref::AllocOp, memref::AllocaOp>("sharpen-allocation", sharpenAllocation),
      own<memref::SubViewOp>("sharpen-subview", sharpenSubview),
      own<linalg::LinalgOp, memref::CopyOp, memref::DeallocOp, memref::LoadOp, memref::StoreOp>(
          "skip-casts", skipCasts),
      own<memref::CopyOp>("copy-onto-itself", eraseCopyOntoItself),

      own<cf::AssertOp>("true-assertion", eraseTrueAssertion),
      own<scf::IfOp>("known-branch", takeKnownBranch),
      own<scf::IfOp>("prune-branch-results", pruneBranchResults),
      own<scf::ForOp>("short-loop", unwrapShortLoop),
      own<scf::ForOp>("prune-carried-values", pruneCarriedValues),
  };
  return list;
}

ArrayRef<PatternGroup<Expansion>> expansions() {
  using enum Expansion;
  static constexpr PatternGroup<Expansion> list[] = {
      {"affine-to-standard", Affine, populateAffineToStdConversionPatterns},
      {"affine-to-vector", Affine, populateAffineToVectorConversionPatterns},
      {"affine-index-ops", Affine, affine::populateAffineExpandIndexOpsPatterns},
      {"memref-realloc", Reallocations, [](auto &to) { memref::populateExpandReallocPatterns(to); }},
      {"memref-reshape", Reshapes, memref::populateExpandOpsPatterns},
      {"rounded-divisions", RoundedDivisions, addRoundedDivisions},
      {"scaling-casts", Scales, arith::populateExpandScalingExtTruncPatterns},
      {"scale-casts", Scales, arith::populateExpandF8E8M0Patterns},
      {"winograd", Winograd, linalg::populateDecomposeWinogradOpsPatterns},
  };
  return list;
}

ArrayRef<PatternGroup<Conversion, const TypeConverter *>> conversions() {
  using enum Conversion;
  static constexpr PatternGroup<Conversion, const TypeConverter *> list[] = {
      {"retype-calls", Calls, [](auto &to, auto *types) {
         populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(to, *types);
         populateCallOpTypeConversionPattern(to, *types);
         populateReturnOpTypeConversionPattern(to, *types);
         cf::populateCFStructuralTypeConversions(*types, to);
       }},
      {"scf-to-cf", Branches, [](auto &to, auto *) { populateSCFToControlFlowConversionPatterns(to); }},
      {"declarations-to-llvm", Declarations, [](auto &to, auto *types) { populateFuncToLLVMFuncOpConversionPattern(toLLVM(types), to); }},
      {"arith-to-llvm", LLVM, [](auto &to, auto *types) { arith::populateArithToLLVMConversionPatterns(toLLVM(types), to); }},
      {"cf-to-llvm", LLVM, [](auto &to, auto *types) { cf::populateControlFlowToLLVMConversionPatterns(toLLVM(types), to); }},
      {"complex-to-llvm", LLVM, [](auto &to, auto *types) { populateComplexToLLVMConversionPatterns(toLLVM(types), to); }},
      {"func-to-llvm", LLVM, [](auto &to, auto *types) { populateFuncToLLVMConversionPatterns(toLLVM(types), to); }},
      {"math-to-llvm", LLVM, [](auto &to, auto *types) { populateMathToLLVMConversionPatterns(toLLVM(types), to); }},
      {"memref-to-llvm", LLVM, [](auto &to, auto *types) { populateFinalizeMemRefToLLVMConversionPatterns(toLLVM(types), to); }},
      {"ub-to-llvm", LLVM, [](auto &to, auto *types) { ub::populateUBToLLVMConversionPatterns(toLLVM(types), to); }},
      {"vector-to-llvm", LLVM, [](auto &to, auto *types) { populateVectorToLLVMConversionPatterns(toLLVM(types), to); }},
      // These run one after another.
      {"tosa-to-scf", Tosa, [](auto &to, auto *) { tosa::populateTosaToSCFConversionPatterns(&to); }},
      {"tosa-to-ml-program", Tosa, [](auto &to, auto *) { tosa::populateTosaToMLProgramConversionPatterns(&to); }},
      {"tosa-transposed-convolutions", Tosa, [](auto &to, auto *) { tosa::populateTosaDecomposeTransposeConv(to.getContext(), to); }},
      {"tosa-to-named-linalg", Tosa, [](auto &to, auto *types) { tosa::populateTosaToLinalgNamedConversionPatterns(*types, &to, {}); }},
      {"tosa-to-linalg", Tosa, [](auto &to, auto *types) { tosa::populateTosaToLinalgConversionPatterns(*types, &to); }},
      {"tosa-to-tensor", Tosa, [](auto &to, auto *types) { tosa::populateTosaToTensorConversionPatterns(*types, &to); }},
      {"tosa-to-arith", Tosa, [](auto &to, auto *) {
         tosa::populateTosaToArithConversionPatterns(&to);
         tosa::populateTosaRescaleToArithConversionPatterns(&to);
       }},
  };
  return list;
}

ArrayRef<StringLiteral> transforms() {
  static constexpr StringLiteral list[] = {
      "trace-sizes",            // Sizes.cpp
      "merge-equal-ops",        // eliminateCommonSubExpressions
      "erase-unreachable-code", // eraseUnreachableBlocks
      "erase-dead-code",        // runRegionDCE
      "hoist-invariants",       // moveLoopInvariantCode, but for what may trap
      "nest-branches",          // transformCFGToSCF
      "forall-to-parallel",     // scf::forallToParallelLoop
      "generalize",             // linalg::generalizeNamedOp
      "inline-call",            // inlineCall, without the inliner's pipeline
      "retype-loops",           // scf::populateSCFStructuralTypeConversionsAndLegality
      "lower-deallocations",    // bufferization::populateBufferizationDeallocLoweringPattern
  };
  return list;
}

// clang-format on

} // namespace pleat::upstream
