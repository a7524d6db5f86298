#include "Load/Load.h"

#include "Checks/Checks.h"
#include "Dialect/Lanes/Vscale.h"
#include "Load/Boundary.h"
#include "Load/ToTensor.h"
#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"
#include "Upstream/Rewrite.h"
#include "Weights/Passes.h"
#include "pleat/Dialect/Abstract/Passes.h"
#include "pleat/Dialect/Compute/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace pleat {
namespace {

constexpr StringLiteral kInputDialects[] = {
    "abstract", "affine",     "arith", "bufferization", "builtin", "cf",    "complex",
    "compute",  "func",       "index", "lanes",         "linalg",  "llvm",  "math",
    "memref",   "ml_program", "scf",   "tensor",        "ub",      "vector"};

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

/// As upstream prints SME's tiles, a vector with two scalable dimensions takes a line for each row.
void printByRows(vector::PrintOp op) {
  auto type = op.getSource() ? dyn_cast<VectorType>(op.getPrintType()) : nullptr;
  if (!type || type.getNumScalableDims() < 2)
    return;
  FoldingBuilder b(op);
  SmallVector<OpFoldResult> position;
  for (int64_t dim : llvm::seq(type.getRank() - 1))
    position.push_back(b.enterLoop(b.sizeOf(type, dim)));
  Value row = vector::ExtractOp::create(b, op.getSource(), position);
  op->setOperand(0, row);
  op->moveAfter(row.getDefiningOp());
}

/// Inlining, bufferization and the nesting of branches each need a region to be left in one way.
void leaveWithPoison(ub::UnreachableOp op) {
  Operation *parent = op->getParentOp();
  auto function = dyn_cast<func::FuncOp>(parent);
  if (!function && !isa<scf::ExecuteRegionOp>(parent))
    return;
  FoldingBuilder b(op);
  cf::AssertOp::create(b, b.truth(false), "'ub.unreachable' is reached");
  SmallVector<Value> results = llvm::map_to_vector(
      function ? TypeRange(function.getResultTypes()) : TypeRange(parent->getResults()),
      [&](Type type) -> Value { return ub::PoisonOp::create(b, type); });
  if (function)
    replaceOp(op, func::ReturnOp::create(b, results));
  else
    replaceOp(op, scf::YieldOp::create(b, results));
}

LogicalResult admit(ModuleOp module, const Target &target) {
  dropTransformScripts(module);
  if (module
          .walk<WalkOrder::PreOrder>([](Operation *op) { return WalkResult(checkCompilable(op)); })
          .wasInterrupted())
    return failure();
  checks::rememberNames(module);
  llvm::for_each(collect<vector::PrintOp>(module), printByRows);
  llvm::for_each(collect<ub::UnreachableOp>(module), leaveWithPoison);
  if (!target.scalableBits && failed(lanes::fixVscale(module, target.vectorBits, kLengthSetters)))
    return failure();
  if (failed(lanes::checkShapes(module)))
    return failure();
  module.walk(unpackResources);
  keepMultiplyAddsFused(module, target);
  // Buffers of tensors are freed after their last use in any case.
  module.walk([](bufferization::DeallocTensorOp op) { op.erase(); });
  return weights::lowerConstantGlobals(module);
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
  pm.addPass(compute::createLowerComputePass());
  addStep(pm, "lower-affine", [](ModuleOp module) {
    upstream::expand(module, upstream::Expansion::Affine);
    return upstream::lowerDeallocations(module);
  });
  addStep(pm, "insert-checks", [options](ModuleOp module) {
    if (failed(expandMemRefOps(module)) || failed(expandTensorOps(module)))
      return failure();
    checks::insertChecks(module, {.checkBounds = options.checkBounds,
                                  .indexBits = options.target.device ? 32U : 64U,
                                  .vscaleIsFixed = !changesVectorLength(module)});
    return success();
  });
  addStep(pm, "prepare-exports", [target = options.target](ModuleOp module) {
    weights::lowerMutableGlobals(module);
    maskEarlyLanes(module);
    keepCountersFromWrapping(module);
    dropTensorDestinations(module);
    inlineTensorFunctions(module);
    return prepareExports(module, target);
  });
  pm.addPass(upstream::createEraseUnusedSymbolsPass());
  pm.addPass(abstract::createAbstractUnreadPass());
  pm.addPass(abstract::createLowerAbstractPass());
  // Shape functions and abstract ops bring tensors of their own.
  addStep(pm, "nest-tensor-branches", nestTensorBranches);
  addStep(pm, "aim-at-states", aimAtStates);
  addStep(pm, "isolate-length-changes", isolateLengthChanges);
}

} // namespace pleat
