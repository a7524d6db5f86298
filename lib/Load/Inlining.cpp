#include "Load/Load.h"
#include "Support/Calls.h"
#include "Support/Steps.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat {
namespace {

/// A function with several callers is inlined if it has no more ops than this.
constexpr int kInlineOps = 200;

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

} // namespace

void inlineTensorFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<StringRef, int> callers;
  module.walk([&](func::CallOp call) { ++callers[call.getCallee()]; });
  DenseSet<Operation *> inlinable;
  for (auto [function, isRecursive] : calleesFirst(module)) {
    for (func::CallOp call : collect<func::CallOp>(function)) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (inlinable.contains(callee))
        (void)upstream::inlineCall(call, callee);
    }
    if (!isRecursive && gainsByInlining(function, callers[function.getName()]))
      inlinable.insert(function);
  }
}

} // namespace pleat
