#include "Bufferize/Bufferize.h"

#include "ABI/Signature.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace pleat {
namespace {

OneShotBufferizationOptions oneShotOptions(const Target &target) {
  OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.setFunctionBoundaryTypeConversion(LayoutMapOption::IdentityLayoutMap);
  options.allowReturnAllocsFromLoops = true;
  options.bufferAlignment = target.cacheLineBytes;
  options.opFilter.denyOperation(isInsideKernel);
  return options;
}

/// The callers of exported functions keep their tensors.
void protectArguments(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (isa<TensorType>(argument.getType()))
      function.setArgAttr(argument.getArgNumber(), BufferizationDialect::kWritableAttrName,
                          BoolAttr::get(function.getContext(), false));
}

LogicalResult bufferize(ModuleOp module, const Target &target) {
  IRRewriter rewriter(module.getContext());
  OneShotBufferizationOptions options = oneShotOptions(target);
  separateTensors(module, options);
  bool insertsSlices = false;
  module.walk([&](SubsetInsertionOpInterface op) {
    insertsSlices |= op->getName().getDialectNamespace() != "vector" && !isInsideKernel(op);
  });

  SmallVector<std::pair<func::FuncOp, unsigned>> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (isExported(function))
      protectArguments(function);
    if (function->hasAttr(kEntryTag) || function->hasAttr(kShapesTag))
      entries.emplace_back(function, function.getNumResults());
  }
  if (insertsSlices) {
    OneShotAnalysisState analysis(module, options);
    if (failed(analyzeModuleOp(module, analysis)) ||
        failed(eliminateEmptyTensors(rewriter, module, analysis)))
      return failure();
  }
  for (auto [entry, results] : entries)
    passOperandsInMemory(entry);

  RewritePatternSet patterns(module.getContext());
  memref::populateExpandReallocPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
  markProgramBuffers(module);
  for (tensor::EmptyOp empty : collect<tensor::EmptyOp>(module)) {
    if (isInsideKernel(empty))
      continue;
    rewriter.setInsertionPoint(empty);
    rewriter.replaceOpWithNewOp<AllocTensorOp>(empty, empty.getType(), empty.getDynamicSizes());
  }
  BufferizationState state;
  if (failed(runOneShotModuleBufferize(module, options, state)))
    return failure();

  // Only once equal subviews are one value do the copies between them fold.
  cleanUp(module);
  DominanceInfo dominance(module);
  eliminateCommonSubExpressions(rewriter, dominance, module);
  cleanUp(module);
  for (auto [entry, results] : entries)
    computeIntoResults(entry, results);
  return success();
}

/// Upstream tells by their strides which dimensions a view drops, and crashes if steps changed
/// them. So one view takes the steps, and a second drops the dimensions.
LogicalResult splitSteppedViews(ModuleOp module) {
  for (memref::SubViewOp view : collect<memref::SubViewOp>(module)) {
    int64_t rank = view.getSourceType().getRank();
    if (view.getType().getRank() == rank || view.hasUnitStride())
      continue;
    ImplicitLocOpBuilder b(view.getLoc(), view);
    SmallVector<OpFoldResult> sizes = view.getMixedSizes();
    SmallVector<OpFoldResult> zeros(rank, b.getIndexAttr(0)), ones(rank, b.getIndexAttr(1));
    Value stepped = memref::SubViewOp::create(b, view.getSource(), view.getMixedOffsets(), sizes,
                                              view.getMixedStrides());
    view.replaceAllUsesWith(
        memref::SubViewOp::create(b, view.getType(), stepped, zeros, sizes, ones).getResult());
    view.erase();
  }
  return success();
}

} // namespace

void buildBufferizePipeline(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "one-shot-bufferize",
          [target = options.target](ModuleOp module) { return bufferize(module, target); });
  addStep(pm, "split-stepped-views", splitSteppedViews);
  // The host of a device counts the references to its buffers.
  if (options.target.device)
    return addStep(pm, "unmark-buffers", [](ModuleOp module) {
      unmarkProgramBuffers(module);
      return success();
    });
  addStep(pm, "free-tensor-buffers", freeTensorBuffers);
  // The copies that were added will be vectorized too.
  addStep(pm, "isolate-length-changes", isolateLengthChanges);
}

} // namespace pleat
