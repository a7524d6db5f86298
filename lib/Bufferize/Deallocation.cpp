// Frees the buffers of tensors. Most never leave their block, and are freed right after their last
// use. Upstream's ownership-based deallocation takes the rest; it frees only at the end of a block,
// and must be kept away from the memory that the program manages by itself.

#include "Bufferize/Bufferize.h"
#include "Support/Steps.h"

#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace pleat {
namespace {

constexpr StringLiteral kManual = bufferization::BufferizationDialect::kManualDeallocation;
/// On a function: which of its results were tensors. Callers own the buffers of those.
constexpr StringLiteral kTensorResults = "pleat.tensor_results";

bool isBuffer(Value value) { return isa<BaseMemRefType>(value.getType()); }

bool wasTensor(func::FuncOp function, unsigned result) {
  auto marks = function ? function->getAttrOfType<DenseBoolArrayAttr>(kTensorResults) : nullptr;
  return marks && marks[result];
}

class Deallocator {
public:
  Deallocator(func::FuncOp function, SymbolTableCollection &symbols)
      : function(function), symbols(symbols), flow(function) {}

  /// Frees the buffers that stay in their block. Tells whether upstream must take over.
  bool freeLocalBuffers() {
    bool needsOwnership = false;
    for (unsigned result = 0; result < function.getNumResults(); ++result)
      needsOwnership |= wasTensor(function, result);
    function.walk([&](func::CallOp call) {
      for (OpResult result : call->getResults())
        needsOwnership |= wasTensor(calleeOf(call), result.getResultNumber());
    });
    for (memref::AllocOp alloc : collect<memref::AllocOp>(function))
      if (!alloc->hasAttr(kManual))
        needsOwnership |= failed(freeAfterLastUse(alloc));
    return needsOwnership;
  }

  LogicalResult freeByOwnership() {
    hideProgramMemrefs();
    // Upstream refuses `memref.dealloc`, or asserts on it, and takes public functions to own
    // what they return, which is the convention that `wasTensor` relies on.
    SmallVector<memref::DeallocOp> deallocs = collect<memref::DeallocOp>(function);
    SmallVector<Operation *> placeholders;
    for (memref::DeallocOp dealloc : deallocs) {
      OpBuilder builder(dealloc);
      placeholders.push_back(UnrealizedConversionCastOp::create(builder, dealloc.getLoc(),
                                                                TypeRange(), dealloc.getMemref()));
      dealloc.erase();
    }
    LogicalResult result = bufferization::deallocateBuffersOwnershipBased(function, {}, symbols);
    for (Operation *placeholder : placeholders) {
      OpBuilder builder(placeholder);
      memref::DeallocOp::create(builder, placeholder->getLoc(), placeholder->getOperand(0));
      placeholder->erase();
    }
    restoreProgramMemrefs();
    return result;
  }

private:
  func::FuncOp calleeOf(Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    return call ? symbols.lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr()) : nullptr;
  }

  /// Whether the program takes over the buffer in `use`, by freeing or returning it as a memref.
  bool isHandedOver(OpOperand &use) {
    return isa<memref::DeallocOp>(use.getOwner()) ||
           (isa<func::ReturnOp>(use.getOwner()) && !wasTensor(function, use.getOperandNumber()));
  }

  LogicalResult freeAfterLastUse(memref::AllocOp alloc) {
    Block *block = alloc->getBlock();
    Operation *last = alloc;
    bool escapes = false;
    for (Value alias : flow.resolve(alloc)) {
      for (OpOperand &use : alias.getUses()) {
        if (isHandedOver(use)) {
          alloc->setAttr(kManual, UnitAttr::get(alloc.getContext()));
          return success();
        }
        Operation *user = block->findAncestorOpInBlock(*use.getOwner());
        // A raw pointer outlives the last use of the buffer that it came from.
        if (user && isa<memref::ExtractAlignedPointerAsIndexOp>(use.getOwner()))
          user = block->getTerminator()->getPrevNode();
        if (!user || user == block->getTerminator())
          escapes = true;
        else if (last->isBeforeInBlock(user))
          last = user;
      }
    }
    if (escapes)
      return failure();
    OpBuilder builder(block, std::next(last->getIterator()));
    memref::DeallocOp::create(builder, alloc.getLoc(), alloc);
    alloc->setAttr(kManual, builder.getUnitAttr());
    return success();
  }

  /// Upstream would free a memref that a call returns, and copy one that the function returns.
  /// It refuses the region of an atomic update. So for a while these memrefs have another type.
  void hideProgramMemrefs() {
    function.walk([&](Operation *op) {
      OpBuilder builder(op);
      auto hide = [&](Value value, Type type) {
        hidden.push_back(UnrealizedConversionCastOp::create(builder, op->getLoc(), type, value));
        return hidden.back();
      };
      if (isa<func::ReturnOp>(op))
        for (OpOperand &operand : op->getOpOperands())
          if (isBuffer(operand.get()) && isHandedOver(operand))
            operand.set(hide(operand.get(), builder.getNoneType()).getResult(0));
      if (auto update = dyn_cast<memref::GenericAtomicRMWOp>(op))
        update.getMemrefMutable().set(hide(update.getMemref(), builder.getNoneType()).getResult(0));
      if (!isa<CallOpInterface>(op))
        return;
      builder.setInsertionPointAfter(op);
      for (OpResult result : op->getResults()) {
        if (!isBuffer(result) || wasTensor(calleeOf(op), result.getResultNumber()))
          continue;
        UnrealizedConversionCastOp cast = hide(result, result.getType());
        result.replaceAllUsesExcept(cast.getResult(0), cast);
        result.setType(builder.getNoneType());
      }
    });
  }

  void restoreProgramMemrefs() {
    for (UnrealizedConversionCastOp cast : hidden) {
      Value source = cast.getOperand(0);
      if (!isBuffer(source))
        source.setType(cast.getResult(0).getType());
      cast.getResult(0).replaceAllUsesWith(source);
      cast.erase();
    }
    if (auto ret = dyn_cast<func::ReturnOp>(function.back().getTerminator()))
      function.setType(FunctionType::get(function.getContext(), function.getArgumentTypes(),
                                         ret.getOperandTypes()));
  }

  func::FuncOp function;
  SymbolTableCollection &symbols;
  BufferViewFlowAnalysis flow;
  SmallVector<UnrealizedConversionCastOp> hidden;
};

LogicalResult lowerOwnership(ModuleOp module) {
  cleanUp(module);
  // The simplification remembers the operands of calls, and would read those that it folds away.
  (void)applyPatternsGreedily(
      module, FrozenRewritePatternSet(RewritePatternSet(module.getContext())),
      GreedyRewriteConfig().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal));
  PassManager pm(module.getContext());
  pm.enableVerifier(false);
  pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  pm.addPass(createConvertBufferizationToMemRefPass());
  if (failed(pm.run(module)))
    return failure();
  cleanUp(module);
  return success();
}

} // namespace

void markProgramBuffers(ModuleOp module) {
  Builder builder(module);
  module.walk([&](memref::AllocOp alloc) { alloc->setAttr(kManual, builder.getUnitAttr()); });
  for (auto function : module.getOps<func::FuncOp>()) {
    SmallVector<bool> marks =
        llvm::map_to_vector(function.getResultTypes(), llvm::IsaPred<TensorType>);
    function->setAttr(kTensorResults, builder.getDenseBoolArrayAttr(marks));
  }
}

void unmarkProgramBuffers(ModuleOp module) {
  module.walk([](Operation *op) {
    op->removeDiscardableAttr(kManual);
    op->removeDiscardableAttr(kTensorResults);
  });
}

LogicalResult freeTensorBuffers(ModuleOp module) {
  SymbolTableCollection symbols;
  bool usedOwnership = false;
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isExternal())
      continue;
    Deallocator deallocator(function, symbols);
    if (!deallocator.freeLocalBuffers())
      continue;
    usedOwnership = true;
    if (failed(deallocator.freeByOwnership()))
      return failure();
  }
  unmarkProgramBuffers(module);
  bool hasClones = !collect<bufferization::CloneOp>(module).empty();
  return usedOwnership || hasClones ? lowerOwnership(module) : success();
}

} // namespace pleat
