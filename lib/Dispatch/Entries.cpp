// A device has no stack, so every call is inlined.

#include "Dispatch/Steps.h"
#include "Support/FoldingBuilder.h"
#include "Support/Kernels.h"
#include "Support/Steps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// Inlining may grow a program exponentially.
constexpr int64_t kMaxInlinedOps = 1'000'000;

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

class Inliner {
public:
  explicit Inliner(SymbolTable &symbols) : symbols(symbols) {}

  LogicalResult flatten(func::FuncOp function) {
    if (sizes.contains(function))
      return success();
    active.insert(function);
    if (failed(nestBranches(function)))
      return failure();
    int64_t size = 0;
    for (Operation *op : collect<Operation *>(function)) {
      ++size;
      if (failed(checkRunsOnDevice(op)))
        return failure();
      if (isProbe(op) && isInLaunch(op))
        op->erase();
      else if (auto call = dyn_cast<func::CallOp>(op);
               call && !isProbe(op) && failed(replace(call, size)))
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
    replaceOp(call, FoldingBuilder(call).cloneBlock(callee.front(), call.getOperands()));
    return success();
  }

  SymbolTable &symbols;
  DenseMap<Operation *, int64_t> sizes;
  DenseSet<Operation *> active;
};

/// Calls `shapes`, which may be null, and then `entry` on new buffers.
func::FuncOp wrap(func::FuncOp entry, func::FuncOp shapes, size_t argumentCount) {
  FoldingBuilder b(entry.getLoc(), entry.getContext());
  ArrayRef<Type> types = entry.getArgumentTypes();
  auto function = func::FuncOp::create(
      b.getLoc(), (entry.getName() + ".host").str(),
      b.getFunctionType(types.take_front(argumentCount), types.drop_front(argumentCount)));
  b.setInsertionPointToStart(function.addEntryBlock());
  Values operands(function.getArguments());
  Value sizes;
  if (shapes) {
    sizes = memref::AllocOp::create(b, cast<MemRefType>(shapes.getArgumentTypes().back()));
    operands.push_back(sizes);
    func::CallOp::create(b, shapes, operands);
    operands.pop_back();
  }
  int64_t taken = 0;
  for (Type type : function.getResultTypes()) {
    Values dynamic(cast<MemRefType>(type).getNumDynamicDims());
    for (Value &size : dynamic)
      size = memref::LoadOp::create(b, sizes, b.index(taken++));
    operands.push_back(memref::AllocOp::create(b, cast<MemRefType>(type), dynamic));
  }
  func::CallOp::create(b, entry, operands);
  func::ReturnOp::create(b, ArrayRef(operands).drop_front(argumentCount));
  return function;
}

Signature describeStep(func::FuncOp step) {
  auto types = llvm::map_to_vector(step.getArgumentTypes(), [](Type type) -> Type {
    return memref::getTensorTypeFromMemRefType(type);
  });
  Signature signature = llvm::cantFail(Signature::describe(
      "prepare", FunctionType::get(step.getContext(), ArrayRef(types).drop_back(), types.back())));
  signature.place = describePlace(step.getLoc());
  return signature;
}

} // namespace

bool isProbe(Operation *op) {
  auto call = dyn_cast<func::CallOp>(op);
  return call && llvm::is_contained({kEnterGroup, kLeaveGroup}, call.getCallee());
}

FailureOr<std::vector<HostFunction>> makeHostFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  llvm::StringMap<func::FuncOp> shapes;
  for (auto function : module.getOps<func::FuncOp>())
    if (auto name = function->getAttrOfType<StringAttr>(kShapesTag))
      shapes[name] = function;
  Inliner inliner(symbols);
  std::vector<HostFunction> functions;
  for (auto entry : llvm::to_vector(module.getOps<func::FuncOp>())) {
    bool isStep = entry->hasAttr(weights::kStepTag);
    if (!isStep && !entry->hasAttr(kEntryTag))
      continue;
    Signature signature = isStep ? describeStep(entry) : Signature::ofEntry(entry);
    func::FuncOp host =
        wrap(entry, isStep ? nullptr : shapes.lookup(signature.name), signature.arguments.size());
    symbols.insert(host);
    if (failed(inliner.flatten(host)))
      return failure();
    functions.push_back({host, std::move(signature)});
    if (isStep)
      functions.back().step = weights::numberOfStep(entry);
  }
  return functions;
}

} // namespace pleat::dispatch
