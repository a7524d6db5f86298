#include "ABI/Signature.h"
#include "Registers/Steps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat::registers {
namespace {

/// The allocation or the argument of which `memory` is a view.
Value findRoot(Value memory) {
  while (isa_and_present<ViewLikeOpInterface, memref::ExtractStridedMetadataOp>(
      memory.getDefiningOp()))
    memory = memory.getDefiningOp()->getOperand(0);
  return memory;
}

class Sinker {
public:
  explicit Sinker(const DenseSet<Operation *> &floating) : floating(floating) {}

  void sink(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (!floating.contains(&op))
        continue;
      if (op.use_empty())
        op.erase();
      else
        waiting.insert(&op);
    }
    if (waiting.empty())
      return;
    // The floating loads that came before the present anchor, by the memory that they read.
    llvm::MapVector<Value, SmallVector<Operation *>> loads;
    SmallVector<Operation *> order = llvm::to_vector(llvm::make_pointer_range(block));
    for (Operation *op : order) {
      if (floating.contains(op)) {
        if (isa<vector::LoadOp, memref::LoadOp>(op))
          loads[findRoot(op->getOperand(0))].push_back(op);
        continue;
      }
      op->walk([&](Operation *nested) {
        for (Value operand : nested->getOperands())
          place(operand.getDefiningOp(), op);
      });
      for (auto &[root, pending] : loads)
        if (!pending.empty() && mayWrite(op, root))
          for (Operation *load : std::exchange(pending, {}))
            place(load, op);
    }
    // What is left is used only by other blocks.
    for (Operation *op : order)
      place(op, order.back());
  }

private:
  /// Moves `op`, and the floating ops that it needs, to just before `anchor`.
  void place(Operation *op, Operation *anchor) {
    if (!waiting.erase(op))
      return;
    SmallVector<std::pair<Operation *, unsigned>> stack{{op, 0}};
    while (!stack.empty()) {
      auto &[top, next] = stack.back();
      if (next == top->getNumOperands()) {
        top->moveBefore(anchor);
        stack.pop_back();
      } else if (Operation *needed = top->getOperand(next++).getDefiningOp();
                 waiting.erase(needed)) {
        stack.emplace_back(needed, 0);
      }
    }
  }

  bool mayWrite(Operation *op, Value root) {
    if (isa<vector::StoreOp, memref::StoreOp>(op))
      return mayAlias(findRoot(op->getOperand(1)), root);
    return !isMemoryEffectFree(op) && !isa<vector::LoadOp, memref::LoadOp>(op);
  }

  static func::FuncOp functionOf(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.getOwner()->isEntryBlock()
               ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  }

  /// Only the memref arguments of an entry may overlap one that is written.
  bool isApart(Value root) {
    auto [known, isNew] = apart.try_emplace(root);
    func::FuncOp function = functionOf(root);
    if (isNew && function && function->hasAttr(kEntryTag)) {
      Signature signature = Signature::ofEntry(function);
      size_t number = cast<BlockArgument>(root).getArgNumber();
      known->second = number >= signature.arguments.size() ||
                      signature.arguments[number].kind != Operand::Kind::MemRef;
    }
    return known->second ||
           isa_and_present<memref::AllocOp, memref::AllocaOp>(root.getDefiningOp());
  }

  bool mayAlias(Value a, Value b) {
    auto isKnown = [&](Value root) { return functionOf(root) || isApart(root); };
    return a == b || !isKnown(a) || !isKnown(b) || !(isApart(a) || isApart(b));
  }

  const DenseSet<Operation *> &floating;
  DenseSet<Operation *> waiting;
  DenseMap<Value, bool> apart;
};

} // namespace

void sinkToFirstUse(Operation *root, const DenseSet<Operation *> &floating) {
  Sinker sinker(floating);
  root->walk([&](Block *block) { sinker.sink(*block); });
}

} // namespace pleat::registers
