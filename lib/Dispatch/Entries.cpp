// A device has no stack, so every call is inlined, and its branches must nest.

#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/ParallelLoops.h"
#include "Support/Steps.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// Inlining may grow a program exponentially.
constexpr int64_t kMaxInlinedOps = 1'000'000;

InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "a Vulkan device cannot ";
}

LogicalResult checkRunsOnDevice(Operation *op) {
  if (isa<vector::PrintOp>(op))
    return refuse(op) << "print; return the value instead";
  if (isa<func::CallIndirectOp, func::ConstantOp>(op))
    return refuse(op) << "call a function through a value";
  if (isa<LLVM::LLVMDialect>(op->getDialect()) &&
      (!isMemoryEffectFree(op) ||
       llvm::any_of(op->getResultTypes(), llvm::IsaPred<LLVM::LLVMPointerType>)))
    return refuse(op) << "run '" << op->getName() << "'";
  return success();
}

/// Replaces `op` by the one block of `region`.
void spliceRegion(RewriterBase &rewriter, Operation *op, Region &region) {
  Operation *end = region.front().getTerminator();
  rewriter.inlineBlockBefore(&region.front(), op);
  rewriter.replaceOp(op, end->getOperands());
  rewriter.eraseOp(end);
}

void lowerSwitch(RewriterBase &rewriter, scf::IndexSwitchOp op) {
  ValueRange results;
  Region *rest = nullptr;
  for (auto [number, region] : llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    if (rest)
      rewriter.createBlock(rest);
    Value matches =
        arith::CmpIOp::create(rewriter, op.getLoc(), arith::CmpIPredicate::eq, op.getArg(),
                              arith::ConstantIndexOp::create(rewriter, op.getLoc(), number));
    auto branch = scf::IfOp::create(rewriter, op.getLoc(), op.getResultTypes(), matches,
                                    /*addThenBlock=*/false, /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(region);
    if (rest)
      scf::YieldOp::create(rewriter, op.getLoc(), branch.getResults());
    else
      results = branch.getResults();
    rest = &branch.getElseRegion();
  }
  if (!rest)
    return spliceRegion(rewriter, op, op.getDefaultRegion());
  rest->takeBody(op.getDefaultRegion());
  rewriter.replaceOp(op, results);
}

void serialize(RewriterBase &rewriter, scf::ParallelOp loop) {
  scf::LoopNest nest = scf::buildLoopNest(
      rewriter, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      loop.getInitVals(), [&](OpBuilder &b, Location, ValueRange at, ValueRange carried) {
        return combineReductions(b, loop, carried, cloneParallelBody(b, loop, at));
      });
  rewriter.replaceOp(loop, nest.results);
}

LogicalResult structure(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  (void)eraseUnreachableBlocks(rewriter, function.getBody());
  for (Operation *op : collect<Operation *>(function)) {
    for (Region &region : op->getRegions()) {
      if (region.empty() || region.hasOneBlock())
        continue;
      ControlFlowToSCFTransformation transformation;
      DominanceInfo dominance;
      if (failed(transformCFGToSCF(region, transformation, dominance)) || !region.hasOneBlock())
        return refuse(op) << "run these branches";
      // Its terminators are gone, so the list is stale.
      return structure(function);
    }
  }
  for (Operation *op : collect<Operation *>(function)) {
    rewriter.setInsertionPoint(op);
    if (isa<scf::ExecuteRegionOp, memref::AllocaScopeOp>(op))
      spliceRegion(rewriter, op, op->getRegion(0));
    else if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      lowerSwitch(rewriter, choice);
    else if (auto loop = dyn_cast<scf::ParallelOp>(op))
      serialize(rewriter, loop);
  }
  return success();
}

class Inliner {
public:
  explicit Inliner(SymbolTable &symbols) : symbols(symbols) {}

  LogicalResult flatten(func::FuncOp function) {
    if (sizes.contains(function))
      return success();
    active.insert(function);
    if (failed(structure(function)))
      return failure();
    int64_t size = 0;
    for (Operation *op : collect<Operation *>(function)) {
      ++size;
      if (failed(checkRunsOnDevice(op)))
        return failure();
      if (auto call = dyn_cast<func::CallOp>(op); call && failed(replace(call, size)))
        return failure();
    }
    active.erase(function);
    sizes[function] = size;
    return success();
  }

private:
  LogicalResult replace(func::CallOp call, int64_t &size) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (callee.isExternal())
      return refuse(call) << "call the external function @" << call.getCallee();
    if (active.contains(callee))
      return refuse(call) << "call @" << call.getCallee() << " recursively";
    if (failed(flatten(callee)))
      return failure();
    size += sizes[callee];
    if (size > kMaxInlinedOps)
      return refuse(call) << "run this call: with all calls inlined, there are more than "
                          << kMaxInlinedOps << " ops";
    IRRewriter rewriter(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front())
      rewriter.clone(op, mapping);
    Operation *end = call->getPrevNode();
    rewriter.replaceOp(call, end->getOperands());
    end->erase();
    return success();
  }

  SymbolTable &symbols;
  DenseMap<Operation *, int64_t> sizes;
  DenseSet<Operation *> active;
};

/// Calls `shapes`, which may be null, and then `entry` on new buffers.
func::FuncOp wrap(func::FuncOp entry, func::FuncOp shapes, size_t argumentCount) {
  ImplicitLocOpBuilder b(entry.getLoc(), entry.getContext());
  ArrayRef<Type> types = entry.getArgumentTypes();
  auto function = func::FuncOp::create(
      b.getLoc(), (entry.getName() + ".host").str(),
      b.getFunctionType(types.take_front(argumentCount), types.drop_front(argumentCount)));
  b.setInsertionPointToStart(function.addEntryBlock());
  SmallVector<Value> operands(function.getArguments());
  Value sizes;
  if (shapes) {
    sizes = memref::AllocOp::create(b, cast<MemRefType>(shapes.getArgumentTypes().back()));
    operands.push_back(sizes);
    func::CallOp::create(b, shapes, operands);
    operands.pop_back();
  }
  int64_t taken = 0;
  for (Type type : function.getResultTypes()) {
    SmallVector<Value> dynamic(cast<MemRefType>(type).getNumDynamicDims());
    for (Value &size : dynamic)
      size = memref::LoadOp::create(b, sizes, Value(arith::ConstantIndexOp::create(b, taken++)));
    operands.push_back(memref::AllocOp::create(b, cast<MemRefType>(type), dynamic));
  }
  func::CallOp::create(b, entry, operands);
  func::ReturnOp::create(b, ArrayRef(operands).drop_front(argumentCount));
  return function;
}

} // namespace

FailureOr<std::vector<HostFunction>> makeHostFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  llvm::StringMap<func::FuncOp> shapes;
  for (auto function : module.getOps<func::FuncOp>())
    if (auto name = function->getAttrOfType<StringAttr>(kShapesTag))
      shapes[name] = function;
  Inliner inliner(symbols);
  std::vector<HostFunction> functions;
  for (auto entry : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (!entry->hasAttr(kEntryTag))
      continue;
    Signature signature = Signature::ofEntry(entry);
    func::FuncOp host = wrap(entry, shapes.lookup(signature.name), signature.arguments.size());
    symbols.insert(host);
    if (failed(inliner.flatten(host)))
      return failure();
    functions.push_back({host, std::move(signature)});
  }
  return functions;
}

} // namespace pleat::dispatch
