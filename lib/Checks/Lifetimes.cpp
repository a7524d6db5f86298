// Buffers that are used after they are freed, freed without being allocated, or written though
// they are constant. A buffer is followed through its views, within the function that makes it.

#include "Checks/Checker.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::checks {
namespace {

/// The uses of `buffer` and its views that may touch its memory.
SmallVector<OpOperand *> findAccesses(Value buffer) {
  SmallVector<OpOperand *> accesses;
  for (SmallVector<Value> pending{buffer}; !pending.empty();) {
    for (OpOperand &use : pending.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      auto view = dyn_cast<ViewLikeOpInterface>(user);
      if (view && view.getViewSource() == use.get())
        pending.push_back(user->getResult(0));
      else if (isa<func::ReturnOp>(user) ||
               (!isMemoryEffectFree(user) &&
                !isa<RegionBranchOpInterface, BranchOpInterface>(user)))
        accesses.push_back(&use);
    }
  }
  return accesses;
}

bool frees(OpOperand *use) { return isa<memref::DeallocOp, memref::ReallocOp>(use->getOwner()); }

/// A prefetch claims to write only so that it is not erased.
bool writes(OpOperand *use) {
  return !isa<memref::PrefetchOp>(use->getOwner()) &&
         hasEffect<MemoryEffects::Write>(use->getOwner(), use->get());
}

/// Fails before `op` unless `flag` holds true. Without a flag, it always fails.
void failBefore(Operation *op, Value flag, StringRef fault) {
  FoldingBuilder b(op->getLoc(), findPlaceForChecks(op));
  Value holds = flag ? memref::LoadOp::create(b, flag, ValueRange()).getResult() : b.truth(false);
  cf::AssertOp::create(b, holds, ("'" + findOriginalName(op) + "' " + fault).str());
}

/// Keeps a flag for a buffer that has a use which does not plainly come before its end.
void watchAllocation(Operation *alloc, SmallVectorImpl<Operation *> &needless) {
  SmallVector<OpOperand *> accesses = findAccesses(alloc->getResult(0));
  SmallVector<OpOperand *> ends = llvm::filter_to_vector(accesses, frees);
  auto placeOf = [&](OpOperand *use) {
    return alloc->getBlock()->findAncestorOpInBlock(*use->getOwner());
  };
  llvm::erase_if(accesses, [&](OpOperand *use) {
    return llvm::all_of(ends, [&](OpOperand *end) {
      Operation *here = placeOf(use), *there = placeOf(end);
      return here &&
             (!there || here->isBeforeInBlock(there) || (use == end && here == use->getOwner()));
    });
  });
  if (accesses.empty())
    return;
  FoldingBuilder b(alloc);
  Value isLive = memref::AllocaOp::create(b, MemRefType::get({}, b.getI1Type()));
  memref::StoreOp::create(b, b.truth(true), isLive, ValueRange());
  for (OpOperand *use : accesses)
    failBefore(use->getOwner(), isLive, "is given a buffer that has been freed");
  for (OpOperand *end : ends) {
    b.setInsertionPoint(end->getOwner());
    memref::StoreOp::create(b, b.truth(false), isLive, ValueRange());
  }
  // Beside an end that is sure to come, another is a fault. The failure frees the buffer, once.
  const auto *last =
      llvm::find_if(ends, [&](OpOperand *end) { return placeOf(end) == end->getOwner(); });
  for (OpOperand *end : ends)
    if (last != ends.end() && end != *last && isa<memref::DeallocOp>(end->getOwner()))
      needless.push_back(end->getOwner());
}

void forbidFreeing(Value buffer) {
  if (!isa<BaseMemRefType>(buffer.getType()))
    return;
  for (OpOperand *use : findAccesses(buffer)) {
    if (frees(use))
      failBefore(use->getOwner(), nullptr, "frees a buffer that 'memref.alloc' did not make");
    else if (isa<func::ReturnOp>(use->getOwner()) && buffer.getDefiningOp<memref::AllocaOp>() &&
             cast<func::FuncOp>(use->getOwner()->getParentOp()).isPrivate())
      failBefore(use->getOwner(), nullptr, "returns a buffer on the stack");
  }
}

/// A constant that a write may reach by a way that is not followed here gets writable memory.
void protectConstants(ModuleOp module) {
  SymbolTable symbols(module);
  std::optional<BufferViewFlowAnalysis> flow;
  for (memref::GetGlobalOp op : collect<memref::GetGlobalOp>(module)) {
    auto global = symbols.lookup<memref::GlobalOp>(op.getName());
    if (!global.getConstant())
      continue;
    for (OpOperand *use : llvm::filter_to_vector(findAccesses(op), writes))
      failBefore(use->getOwner(), nullptr, "writes to a constant");
    if (!flow)
      flow.emplace(module);
    for (Value alias : flow->resolve(op))
      if (llvm::any_of(llvm::make_pointer_range(alias.getUses()), writes))
        global.setConstant(false);
  }
}

} // namespace

void checkLifetimes(ModuleOp module) {
  protectConstants(module);
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp op) { called.insert(op.getCallee()); });
  module.walk([&](func::ConstantOp op) { called.insert(op.getValue()); });
  SmallVector<Operation *> needless;
  for (Operation *op : collect<Operation *>(module)) {
    if (isa<memref::AllocOp, memref::ReallocOp>(op))
      watchAllocation(op, needless);
    else if (isa<memref::AllocaOp, memref::GetGlobalOp>(op))
      forbidFreeing(op->getResult(0));
    else if (auto function = dyn_cast<func::FuncOp>(op);
             function && !function.isExternal() && !called.contains(function.getName()))
      llvm::for_each(function.getArguments(), forbidFreeing);
  }
  for (Operation *op : needless)
    op->erase();
}

} // namespace pleat::checks
