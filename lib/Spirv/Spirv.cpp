#include "Spirv/Spirv.h"

#include "Spirv/KernelBuilder.h"
#include "Spirv/Steps.h"
#include "Support/Kernels.h"
#include "Support/Ops.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace pleat::vulkan;

namespace pleat {

#define GEN_PASS_DEF_CONVERTTOSPIRVPASS
#include "pleat/Passes.h.inc"

bool vulkan::isNative(const Device &device, Type element) {
  if (element.isIndex() || element.isF32())
    return true;
  // The bits of an f16 are an i16. Unless it can be told otherwise, a device may round toward zero.
  if (!element.isInteger())
    return element.isF16() ? device.hasFloat16 && device.hasInt16 && device.float16.roundsToEven
                           : element.isF64() && device.hasFloat64;
  unsigned width = element.getIntOrFloatBitWidth();
  return width == 1 || width == 32 || (width == 8 && device.hasInt8) ||
         (width == 16 && device.hasInt16) || (width == 64 && device.hasInt64);
}

LogicalResult vulkan::refuse(Operation *op, const Twine &reason) {
  return emitError(op->getLoc()) << "cannot compile '" << op->getName() << "' for Vulkan"
                                 << (reason.isTriviallyEmpty() ? "" : ": ") << reason;
}

namespace {

/// An index of 32 bits compares with a wider constant as zero does.
void decideWideComparison(arith::CmpIOp op) {
  APInt bound;
  if (!getElementTypeOrSelf(op.getLhs()).isIndex() ||
      !matchPattern(op.getRhs(), m_ConstantInt(&bound)) || bound.isSignedIntN(32) ||
      bound.isMaxSignedValue() || bound.isMinSignedValue() || op.getPredicate() >= IntTest::ult)
    return;
  KernelBuilder b(op);
  bool holds = arith::applyCmpPredicate(op.getPredicate(), APInt(64, 0), bound);
  op.replaceAllUsesWith(b.integer(op.getType(), holds));
  op.erase();
}

/// A constant of more than 32 bits may only give its low bits to arithmetic. The scheduler starts
/// reductions from the ends of the range, which stay the ends.
LogicalResult checkFitsIndex(arith::ConstantOp op) {
  auto isWide = [](const APInt &number) {
    return !number.isSignedIntN(32) && !number.isMaxSignedValue() && !number.isMinSignedValue();
  };
  auto takesLowBits = [](Operation *user) {
    return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
               arith::XOrIOp, vector::BroadcastOp>(user);
  };
  if (!getElementTypeOrSelf(op.getType()).isIndex() || llvm::all_of(op->getUsers(), takesLowBits))
    return success();
  auto lanes = dyn_cast<DenseIntElementsAttr>(op.getValue());
  auto scalar = dyn_cast<IntegerAttr>(op.getValue());
  if (lanes ? llvm::any_of(lanes, isWide) : scalar && isWide(scalar.getValue()))
    return refuse(op, "an index has 32 bits");
  return success();
}

LogicalResult lower(Kernel &kernel, const Device &device, NamedAttrList &workspaces) {
  func::FuncOp function = kernel.function;
  Builder builder(function.getContext());
  function.walk(decideWideComparison);
  if (anyOp(function, [](arith::ConstantOp op) { return failed(checkFitsIndex(op)); }))
    return failure();
  expandAccesses(function);
  if (failed(flattenViews(function)))
    return failure();
  upstream::eraseDeadCode(function);
  if (Workspace workspace = makeWorkspace(kernel, device); workspace.bytes > 0)
    workspaces.append(function.getName(),
                      builder.getArrayAttr({builder.getI64IntegerAttr(workspace.bytes),
                                            builder.getStringAttr(workspace.data)}));
  if (failed(openWindows(kernel, device)))
    return failure();
  legalizeArithmetic(function, device);
  upstream::eraseDeadCode(function);
  upstream::mergeEqualOps(function);
  hideConstants(kernel, device);
  return success();
}

class ConvertToSpirvPass : public impl::ConvertToSpirvPassBase<ConvertToSpirvPass> {
public:
  explicit ConvertToSpirvPass(std::shared_ptr<const Device> device) : device(std::move(device)) {}

  void runOnOperation() override {
    if (!device) {
      emitError(getOperation().getLoc(), "only the target vulkan compiles to SPIR-V");
      return signalPassFailure();
    }
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody()))
      if (op.getName().getStringRef() == "gpu.module" && failed(convert(&op)))
        return signalPassFailure();
  }

private:
  LogicalResult convert(Operation *module) {
    FailureOr<std::vector<Kernel>> kernels = structureKernels(module);
    if (failed(kernels))
      return failure();
    NamedAttrList workspaces;
    for (Kernel &kernel : *kernels)
      if (failed(lower(kernel, *device, workspaces)))
        return failure();
    getOperation()->setAttr(kWorkspacesTag, workspaces.getDictionary(&getContext()));
    if (failed(translateKernels(module, *kernels, *device)))
      return failure();
    module->erase();
    return success();
  }

  std::shared_ptr<const Device> device;
};

} // namespace

void buildSpirvPipeline(OpPassManager &pm, const CodegenOptions &options) {
  pm.addPass(std::make_unique<ConvertToSpirvPass>(options.target.device));
}

} // namespace pleat
