// Prepares each block when it is first reached: an op that never runs needs no semantics.

#include "Reference/Machine.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace pleat::reference {
namespace {

void refuseOp(Machine &, Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  refuse("has no semantics in the interpreter" +
         (op->isRegistered() ? ", which does not cover the " + dialect + " dialect" : Twine()));
}

bool isLiveTensor(Value value) { return value.getDefiningOp<bufferization::ToTensorOp>(); }

bool runsRegionAtMostOnce(Operation *op) {
  return isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp, affine::AffineIfOp,
             memref::AllocaScopeOp, vector::MaskOp>(op);
}

/// Whether a later block may use `value` before it is defined anew.
bool isNeededAfter(Block &block, Value value) {
  if (block.getNumSuccessors() == 0)
    return false;
  SmallPtrSet<Block *, 8> users;
  for (Operation *user : value.getUsers())
    if (Operation *holder = block.getParent()->findAncestorOpInRegion(*user))
      users.insert(holder->getBlock());
  SmallPtrSet<Block *, 8> seen{value.getParentBlock()};
  SmallVector<Block *> pending(block.getSuccessors());
  while (!pending.empty()) {
    Block *next = pending.pop_back_val();
    if (!seen.insert(next).second)
      continue;
    if (users.contains(next))
      return true;
    llvm::append_range(pending, next->getSuccessors());
  }
  return false;
}

/// Whether `op` needs the elements of a tensor that shows a buffer.
bool readsLiveTensor(Operation *op) {
  return !isa<tensor::DimOp, tensor::RankOp>(op) && llvm::any_of(op->getOperands(), isLiveTensor);
}

} // namespace

const Rules &Rules::all() {
  static const Rules table = [] {
    Rules rules;
    for (auto *add : {addIntegerRules, addFloatRules, addMathRules, addComplexRules})
      add(rules.scalars);
    for (auto *add :
         {addValueRules, addControlRules, addAffineRules, addTensorRules, addBufferRules,
          addBufferizationRules, addStructuredRules, addCompositeRules, addMovementRules,
          addTransferRules, addReductionRules, addLibraryRules, addIntrinsicRules, addArrayRules})
      add(rules);
    return rules;
  }();
  return table;
}

/// Null if the op has no semantics.
static Rule findRule(OperationName name) {
  const Rules &rules = Rules::all();
  if (Rule rule = rules.ops.lookup(name.getStringRef()))
    return rule;
  if (rules.scalars.contains(name.getStringRef()))
    return runElementwise;
  if (name.hasInterface<linalg::LinalgOp>())
    return runStructured;
  return name.isRegistered() && name.getDialectNamespace() == "compute" ? runCompute : nullptr;
}

bool hasSemantics(OperationName name) { return findRule(name) != nullptr; }

unsigned Machine::frameSizeOf(Operation *function) {
  auto [entry, isNew] = frameSizes.try_emplace(function, 0);
  unsigned &size = entry->second;
  if (isNew)
    function->walk([&](Block *block) {
      for (Value argument : block->getArguments())
        slots[argument] = size++;
      for (Operation &op : *block)
        for (Value result : op.getResults())
          slots[result] = size++;
    });
  return size;
}

Step Machine::prepare(Operation *op) {
  Step prepared{.op = op, .rule = findRule(op->getName())};
  for (Value operand : op->getOperands())
    prepared.operands.push_back(slots.lookup(operand));
  if (op->getNumResults() > 0)
    prepared.firstResult = slots.lookup(op->getResult(0));
  if (prepared.rule == runElementwise)
    prepareElementwise(prepared);
  else if (!prepared.rule)
    prepared.rule = refuseOp;
  return prepared;
}

void Machine::findLastUses(Block &block, Plan &plan) {
  DenseSet<Value> inherited = bequests.lookup(block.getParentOp());
  DenseSet<Value> usedLater;
  for (Step &next : llvm::reverse(plan.steps)) {
    if (next.rule == refreshTensors)
      continue;
    llvm::SmallMapVector<Value, int, 4> uses;
    next.op->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (isa<TensorType>(operand.getType()) && !isLiveTensor(operand) &&
            (operand.getParentRegion() == block.getParent() || inherited.contains(operand)))
          ++uses[operand];
    });
    for (auto [value, count] : uses) {
      if (!usedLater.insert(value).second || isNeededAfter(block, value))
        continue;
      next.dying.push_back(slots.lookup(value));
      if (count == 1 && llvm::is_contained(next.op->getOperands(), value))
        next.movable.push_back(slots.lookup(value));
      if (runsRegionAtMostOnce(next.op))
        bequests[next.op].insert(value);
    }
    for (Value result : next.op->getResults())
      if (isa<TensorType>(result.getType()) && result.use_empty())
        next.dying.push_back(slots.lookup(result));
  }
}

const Plan &Machine::plan(Block &block) {
  std::unique_ptr<Plan> &known = plans[&block];
  if (known)
    return *known;
  known = std::make_unique<Plan>();
  for (Value argument : block.getArguments())
    known->arguments.push_back(slots.lookup(argument));
  outcome.blocks.push_back(&block);
  for (Operation &op : block) {
    if (readsLiveTensor(&op))
      known->steps.push_back({.op = &op, .rule = refreshTensors});
    known->steps.push_back(prepare(&op));
  }
  // The region of `scf.forall.in_parallel` has no terminator.
  if (!block.mightHaveTerminator())
    known->steps.push_back({.op = block.getParentOp()});
  else
    findLastUses(block, *known);
  return *known;
}

} // namespace pleat::reference
