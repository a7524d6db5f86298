#include "Load/Load.h"

#include "Dialect/Lanes/Shield.h"
#include "Dialect/Lanes/Vscale.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;

namespace pleat {
namespace {

constexpr StringLiteral kInputDialects[] = {
    "abstract", "affine", "arith", "bufferization", "builtin", "cf",   "complex", "compute",
    "func",     "index",  "lanes", "linalg",        "llvm",    "math", "memref",  "scf",
    "tensor",   "ub",     "vector"};

/// A function with several callers is inlined if it has no more ops than this.
constexpr int kInlineOps = 200;

bool isTransformOp(Operation *op) { return op->getName().getDialectNamespace() == "transform"; }

/// Tools often print a model with its weights left out.
LogicalResult checkResource(Operation *op, DenseResourceElementsAttr elements) {
  StringRef name = elements.getRawHandle().getKey();
  const AsmResourceBlob *blob = elements.getRawHandle().getBlob();
  if (!blob)
    return emitError(op->getLoc()) << "the file has no data for dense_resource<" << name << ">";
  uint64_t bytes = elements.getNumElements() * DataLayout().getTypeSize(elements.getElementType());
  if (blob->getData().size() != bytes)
    return emitError(op->getLoc())
           << "dense_resource<" << name << "> has " << blob->getData().size() << " bytes, but "
           << elements.getType() << " needs " << bytes;
  return success();
}

LogicalResult checkCompilable(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  if (!llvm::is_contained(kInputDialects, dialect))
    return emitError(op->getLoc()) << "cannot compile '" << op->getName() << "': the " << dialect
                                   << " dialect must be lowered first";
  if (isa<ModuleOp>(op) && op->getParentOp())
    return emitError(op->getLoc(), "cannot compile a nested 'builtin.module'");
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op);
      call && call.getIntrin().starts_with(kTileIntrinsicPrefix))
    return emitError(op->getLoc()) << "cannot compile '" << call.getIntrin()
                                   << "': Pleat assigns the matrix tiles itself; use vectors with "
                                      "two scalable dimensions";
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (auto elements = dyn_cast<DenseResourceElementsAttr>(attribute.getValue()))
      return checkResource(op, elements);
  return success();
}

/// Upstream's folders crash on a shuffle of 0-d vectors.
void raiseZeroRankShuffle(vector::ShuffleOp shuffle) {
  if (shuffle.getV1VectorType().getRank() != 0)
    return;
  OpBuilder builder(shuffle);
  for (OpOperand &operand : shuffle->getOpOperands())
    operand.set(vector::BroadcastOp::create(
        builder, shuffle.getLoc(), withShape(shuffle.getV1VectorType(), 1), operand.get()));
}

/// Upstream's folder takes constant vectors for the bytes of a string.
void insertVectorElements(tensor::FromElementsOp op) {
  RankedTensorType type = op.getType();
  if (!isa<VectorType>(type.getElementType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value tensor = tensor::EmptyOp::create(b, type, ValueRange());
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  for (auto [number, element] : llvm::enumerate(op.getElements())) {
    SmallVector<Value> position;
    for (int64_t index : delinearize(static_cast<int64_t>(number), strides))
      position.push_back(arith::ConstantIndexOp::create(b, index));
    tensor = tensor::InsertOp::create(b, element, tensor, position);
  }
  op.replaceAllUsesWith(tensor);
  op.erase();
}

/// As upstream prints SME's tiles, a vector with two scalable dimensions takes a line for each row.
void printByRows(vector::PrintOp op) {
  auto type = op.getSource() ? dyn_cast<VectorType>(op.getPrintType()) : nullptr;
  if (!type || type.getNumScalableDims() < 2)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto index = [&](int64_t number) -> Value { return arith::ConstantIndexOp::create(b, number); };
  SmallVector<OpFoldResult> position;
  for (auto [size, scales] : llvm::zip(type.getShape().drop_back(), type.getScalableDims())) {
    Value end = index(size);
    if (scales)
      end = arith::MulIOp::create(b, vector::VectorScaleOp::create(b), end);
    Value begin = index(0);
    auto loop = scf::ForOp::create(b, begin, end, index(1));
    b.setInsertionPointToStart(loop.getBody());
    position.push_back(loop.getInductionVar());
  }
  Value row = vector::ExtractOp::create(b, op.getSource(), position);
  op->setOperand(0, row);
  op->moveAfter(row.getDefiningOp());
}

/// Upstream folds a write to a tensor of what was just read from one, and overlooks their masks.
/// A reshape and its inverse keep the two apart until `lanes`, when the tensors are gone.
void hideMaskedTransfer(VectorTransferOpInterface transfer) {
  Operation *op = transfer;
  bool isRead = isa<vector::TransferReadOp>(op);
  bool isInMaskOp = isa<vector::MaskOp>(op->getParentOp());
  bool isExposed = transfer.getMask() || (isInMaskOp && !isRead);
  if (!isExposed || !isa<TensorType>(transfer.getBase().getType()))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), isInMaskOp ? op->getParentOp() : op);
  if (isRead)
    b.setInsertionPointAfter(op);
  VectorType type = transfer.getVectorType();
  SmallVector<int64_t> shape{1};
  SmallVector<bool> scalable{false};
  llvm::append_range(shape, type.getShape());
  llvm::append_range(scalable, type.getScalableDims());
  auto wider = VectorType::get(shape, type.getElementType(), scalable);
  Value value = isRead ? op->getResult(0) : op->getOperand(0);
  auto there = vector::ShapeCastOp::create(b, wider, value);
  Value back = vector::ShapeCastOp::create(b, type, there);
  if (isRead)
    value.replaceAllUsesExcept(back, there);
  else
    op->setOperand(0, back);
}

LogicalResult admit(ModuleOp module, const Target &target) {
  dropTransformScripts(module);
  if (module
          .walk<WalkOrder::PreOrder>([](Operation *op) { return WalkResult(checkCompilable(op)); })
          .wasInterrupted())
    return failure();
  llvm::for_each(collect<vector::PrintOp>(module), printByRows);
  if (!target.scalableBits && failed(lanes::fixVscale(module, target.vectorBits, kLengthSetters)))
    return failure();
  lanes::maskScalableTransfers(module);
  module.walk(raiseZeroRankShuffle);
  module.walk(insertVectorElements);
  module.walk(hideMaskedTransfer);
  // Buffers of tensors are freed after their last use in any case.
  module.walk([](bufferization::DeallocTensorOp op) { op.erase(); });
  return success();
}

/// Calls would stop fusion and force copies of tensors. LLVM inlines the other functions.
bool gainsByInlining(func::FuncOp callee, int callers) {
  if (callee.isExternal() || !callee.getBody().hasOneBlock() || callee.getNoInline() ||
      !(holdsTensor(callee.getArgumentTypes()) || holdsTensor(callee.getResultTypes())))
    return false;
  int ops = 0;
  bool usesStack = false;
  callee.walk([&](Operation *op) {
    ++ops;
    usesStack |= isa<memref::AllocaOp>(op);
  });
  return !usesStack && (ops <= kInlineOps || callers == 1);
}

void inlineTensorFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<StringRef, int> callers;
  module.walk([&](func::CallOp call) { ++callers[call.getCallee()]; });
  InlinerInterface inliner(module.getContext());
  InlinerConfig config;
  const CallGraph graph(module);
  // Callees come before their callers, and only from a finished, acyclic component.
  DenseSet<Operation *> inlinable;
  for (auto component = llvm::scc_begin(&graph); !component.isAtEnd(); ++component) {
    for (const CallGraphNode *node : *component) {
      auto function = node->isExternal()
                          ? nullptr
                          : dyn_cast<func::FuncOp>(node->getCallableRegion()->getParentOp());
      if (!function)
        continue;
      for (func::CallOp call : collect<func::CallOp>(function)) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        if (inlinable.contains(callee) && succeeded(inlineCall(inliner, config.getCloneCallback(),
                                                               call, callee, &callee.getBody())))
          call.erase();
      }
      if (!component.hasCycle() && gainsByInlining(function, callers[function.getName()]))
        inlinable.insert(function);
    }
  }
}

} // namespace

void dropTransformScripts(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(module.getOps())) {
    auto nested = dyn_cast<ModuleOp>(op);
    if (nested)
      dropTransformScripts(nested);
    if (isTransformOp(&op) || (nested && nested.getBody()->empty()))
      op.erase();
  }
  module->removeAttr("transform.with_named_sequence");
  Block *body = module.getBody();
  if (llvm::hasSingleElement(*body) && isa<ModuleOp>(body->front())) {
    auto nested = cast<ModuleOp>(body->front());
    body->getOperations().splice(body->end(), nested.getBody()->getOperations());
    nested.erase();
  }
}

void buildLoadPipeline(OpPassManager &pm, const CodegenOptions &options) {
  addStep(pm, "admit",
          [target = options.target](ModuleOp module) { return admit(module, target); });
  pm.addPass(lanes::createShieldPass());
  pm.addPass(compute::createLowerComputePass());
  addStep(pm, "expand-complex", expandFoldableComplexOps);
  pm.addPass(createLowerAffinePass());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  addStep(pm, "prepare-exports", [checkBounds = options.checkBounds](ModuleOp module) {
    if (failed(expandMemRefOps(module)) || failed(expandTensorOps(module)))
      return failure();
    if (checkBounds)
      insertBoundsChecks(module);
    inlineTensorFunctions(module);
    return prepareExports(module);
  });
  pm.addPass(createSymbolDCEPass());
  pm.addPass(abstract::createAbstractUnreadPass());
  pm.addPass(abstract::createLowerAbstractPass());
  addStep(pm, "isolate-length-changes", isolateLengthChanges);
}

} // namespace pleat
