#include "Backend/Backend.h"
#include "Backend/Steps.h"
#include "Support/Assertions.h"
#include "Support/Ops.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {
namespace {

/// Frees the program's names for the wrappers, and for the C functions that lowering calls.
void renameDefinitions(ModuleOp module) {
  DenseMap<Attribute, FlatSymbolRefAttr> renamed;
  auto rename = [&](SymbolOpInterface symbol, StringRef suffix) {
    StringAttr original = symbol.getNameAttr();
    // LLVM keeps that prefix for its intrinsics.
    StringRef prefix = original.getValue().starts_with("llvm.") ? "_" : "";
    symbol.setName(StringAttr::get(module.getContext(), prefix + original.getValue() + suffix));
    renamed[FlatSymbolRefAttr::get(original)] = SymbolRefAttr::get(symbol);
  };
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    rename(function, kBodySuffix);
    if (!function->hasAttr(kCInterfaceTag))
      function->removeAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName());
  }
  for (auto global : module.getOps<memref::GlobalOp>())
    if (!global.isExternal())
      rename(global, ".data");
  module.walk([&](Operation *op) {
    if (auto use = dyn_cast<memref::GetGlobalOp>(op); use && renamed.contains(use.getNameAttr()))
      use.setNameAttr(renamed[use.getNameAttr()]);
    if (auto call = dyn_cast<func::CallOp>(op); call && renamed.contains(call.getCalleeAttr()))
      call.setCalleeAttr(renamed[call.getCalleeAttr()]);
    if (auto use = dyn_cast<func::ConstantOp>(op); use && renamed.contains(use.getValueAttr()))
      use.setValueAttr(renamed[use.getValueAttr()]);
  });
}

/// Emits calls of `kCheckFunction`.
class Checks {
public:
  explicit Checks(ModuleOp module) : module(module) {}

  void require(OpBuilder &builder, Location loc, Value holds, Status status, StringRef message) {
    std::string failure =
        (Twine(static_cast<char>(status)) + describePlace(loc) + message + Twine('\0')).str();
    LLVM::GlobalOp &global = failures[failure];
    if (!global) {
      auto atTop = OpBuilder::atBlockBegin(module.getBody());
      global = LLVM::GlobalOp::create(
          atTop, loc, LLVM::LLVMArrayType::get(builder.getI8Type(), failure.size()),
          /*isConstant=*/true, LLVM::Linkage::Private,
          "pleat.failure." + std::to_string(failures.size()), builder.getStringAttr(failure));
    }
    Value address = LLVM::AddressOfOp::create(builder, loc, global);
    if (!check) {
      auto atTop = OpBuilder::atBlockBegin(module.getBody());
      check = LLVM::LLVMFuncOp::create(
          atTop, loc, kCheckFunction,
          LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(module.getContext()),
                                      {holds.getType(), address.getType()}));
    }
    LLVM::CallOp::create(builder, loc, check, ValueRange{holds, address});
  }

private:
  ModuleOp module;
  LLVM::LLVMFuncOp check;
  llvm::StringMap<LLVM::GlobalOp> failures;
};

template <typename Op>
struct CheckedLowering : ConvertOpToLLVMPattern<Op> {
  CheckedLowering(const LLVMTypeConverter &converter, Checks &checks)
      : ConvertOpToLLVMPattern<Op>(converter, /*benefit=*/2), checks(&checks) {}

  Checks *checks;
};

struct AssertLowering : CheckedLowering<cf::AssertOp> {
  using CheckedLowering::CheckedLowering;

  LogicalResult matchAndRewrite(cf::AssertOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &rewriter) const override {
    Status status = op->hasAttr(kOperandCheckTag)  ? Status::BadOperand
                    : op->hasAttr(kOutOfMemoryTag) ? Status::OutOfMemory
                                                   : Status::Assertion;
    checks->require(rewriter, op.getLoc(), adaptor.getArg(), status, op.getMsg());
    rewriter.eraseOp(op);
    return success();
  }
};

/// Unlike upstream's, this notices overflow and failure, and aligns without making an integer of
/// the pointer, which would hide from LLVM that the buffer aliases nothing.
struct AllocLowering : CheckedLowering<memref::AllocOp> {
  using CheckedLowering::CheckedLowering;

  LogicalResult matchAndRewrite(memref::AllocOp op, OpAdaptor adaptor,
                                ConversionPatternRewriter &rewriter) const override {
    MemRefType type = op.getType();
    if (!isConvertibleAndHasIdentityMaps(type) || type.getMemorySpace())
      return failure();
    FailureOr<LLVM::LLVMFuncOp> malloc =
        LLVM::lookupOrCreateMallocFn(rewriter, op->getParentOfType<ModuleOp>(), getIndexType());
    if (failed(malloc))
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto constant = [&](int64_t number) {
      return createIndexAttrConstant(b, b.getLoc(), getIndexType(), number);
    };
    SmallVector<Value> sizes;
    SmallVector<Value> strides;
    Value count;
    getMemRefDescriptorSizes(b.getLoc(), type, adaptor.getDynamicSizes(), rewriter, sizes, strides,
                             count, /*sizeInBytes=*/false);
    // Saturating arithmetic turns a size that is negative or overflows into one that must fail.
    Value bytes = getSizeInBytes(b.getLoc(), type.getElementType(), rewriter);
    for (Value size : sizes)
      bytes = saturatingProduct(b, bytes, size, constant(-1));
    int64_t alignment = alignmentOf(op);
    bytes = LLVM::UAddSat::create(b, bytes, constant(alignment));

    Value allocated = LLVM::CallOp::create(b, *malloc, bytes).getResult();
    Value address = LLVM::PtrToIntOp::create(b, getIndexType(), allocated);
    checks->require(b, b.getLoc(),
                    LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, allocated,
                                         LLVM::ZeroOp::create(b, allocated.getType())),
                    Status::OutOfMemory, "cannot allocate " + spell(type));
    Value padding = LLVM::AndOp::create(b, LLVM::SubOp::create(b, constant(0), address),
                                        constant(alignment - 1));
    Value aligned = LLVM::GEPOp::create(b, allocated.getType(), b.getI8Type(), allocated, padding);
    rewriter.replaceOp(op, {createMemRefDescriptor(b.getLoc(), type, allocated, aligned, sizes,
                                                   strides, rewriter)});
    return success();
  }

  static Value saturatingProduct(ImplicitLocOpBuilder &b, Value left, Value right, Value maximum) {
    auto pair = LLVM::LLVMStructType::getLiteral(b.getContext(), {left.getType(), b.getI1Type()});
    Value product = LLVM::UMulWithOverflowOp::create(b, pair, left, right);
    return LLVM::SelectOp::create(b, LLVM::ExtractValueOp::create(b, product, 1), maximum,
                                  LLVM::ExtractValueOp::create(b, product, 0));
  }

  /// At least a cache line, and the natural alignment of elements that are vectors.
  static int64_t alignmentOf(memref::AllocOp op) {
    uint64_t alignment = std::max<uint64_t>(op.getAlignment().value_or(0), 64);
    // Upstream's layout crashes on a 0-d vector.
    if (auto vector = dyn_cast<VectorType>(op.getType().getElementType());
        vector && vector.getRank() > 0)
      alignment = std::max(alignment, DataLayout().getTypeABIAlignment(vector));
    return static_cast<int64_t>(alignment);
  }
};

LogicalResult reportLeftovers(ModuleOp module) {
  auto isLeft = [&](Operation *op) {
    return op != module && !isa<LLVM::LLVMDialect>(op->getDialect());
  };
  SmallVector<Operation *> left = llvm::filter_to_vector(collect<Operation *>(module), isLeft);
  if (left.empty())
    return success();
  // Casts are left around an op that did not convert; the op is the one to name.
  auto *culprit = llvm::find_if_not(left, llvm::IsaPred<UnrealizedConversionCastOp>);
  Operation *op = culprit == left.end() ? left.front() : *culprit;
  return emitError(op->getLoc()) << "cannot compile '" << op->getName() << "' of type "
                                 << FunctionType::get(op->getContext(), op->getOperandTypes(),
                                                      op->getResultTypes());
}

bool mayStepBackwards(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && !memref.getLayout().isIdentity() && memref.isStrided() &&
         llvm::any_of(memref.getStridesAndOffset().first,
                      [](int64_t stride) { return ShapedType::isDynamic(stride) || stride < 0; });
}

bool hasBackwardStrides(ModuleOp module) {
  return llvm::any_of(collectValues(module),
                      [](Value value) { return mayStepBackwards(value.getType()); });
}

/// Upstream promises LLVM that an element never lies before its memref's first one.
void allowNegativeAddresses(ModuleOp module) {
  module.walk([](Operation *op) {
    if (auto address = dyn_cast<LLVM::GEPOp>(op))
      address.setNoWrapFlags(bitEnumClear(address.getNoWrapFlags(), LLVM::GEPNoWrapFlags::nuw));
    else if (auto sum = dyn_cast<LLVM::AddOp>(op))
      sum.setOverflowFlags(bitEnumClear(sum.getOverflowFlags(), LLVM::IntegerOverflowFlags::nuw));
    else if (auto step = dyn_cast<LLVM::MulOp>(op))
      step.setOverflowFlags(bitEnumClear(step.getOverflowFlags(), LLVM::IntegerOverflowFlags::nuw));
  });
}

LogicalResult convert(ModuleOp module) {
  bool stepsBackwards = hasBackwardStrides(module);
  MLIRContext *context = module.getContext();
  LLVMTypeConverter converter(context);
  LLVMConversionTarget target(*context);

  // Declarations go first, as lowering declares what it calls unless it finds an `llvm.func`.
  RewritePatternSet declarations(context);
  upstream::addDeclarationLowering(converter, declarations);
  SmallVector<Operation *> externals;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isExternal())
      externals.push_back(function);
  if (failed(upstream::convert(externals, target, std::move(declarations))))
    return failure();

  RewritePatternSet structured(context);
  upstream::addBranchLowering(structured);
  ConversionTarget unstructured(*context);
  unstructured
      .addIllegalOp<scf::ForOp, scf::IfOp, scf::ParallelOp, scf::WhileOp, scf::ExecuteRegionOp>();
  unstructured.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  // Each op moves the rest of its block to a new one, which takes no time if the last goes first.
  SmallVector<Operation *> outermost;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!unstructured.isIllegal(op))
      return WalkResult::advance();
    outermost.push_back(op);
    return WalkResult::skip();
  });
  std::ranges::reverse(outermost);
  if (failed(upstream::convert(outermost, unstructured, std::move(structured))))
    return failure();

  Checks checks(module);
  RewritePatternSet patterns(context);
  patterns.add<AssertLowering, AllocLowering>(converter, checks);
  upstream::addLLVMLowering(converter, patterns);
  if (failed(upstream::convert({module}, target, std::move(patterns))))
    return failure();
  reconcileUnrealizedCasts(collect<UnrealizedConversionCastOp>(module));
  if (stepsBackwards)
    allowNegativeAddresses(module);
  spellLargeConstantsAsBytes(module);
  return reportLeftovers(module);
}

} // namespace

void buildLLVMPipeline(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "outline-parallel-loops", [options](ModuleOp module) {
    renameDefinitions(module);
    if (failed(outlineParallelLoops(module, options)))
      return failure();
    planStack(module);
    return success();
  });
  addStep(pm, "convert-to-llvm", [](ModuleOp module) {
    expandOps(module);
    return convert(module);
  });
}

} // namespace pleat
