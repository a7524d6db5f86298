// The program hands over the memrefs that an entry returns, and those that it gets from a call or a
// branch and then forgets. Those that it allocated on the way are freed. Where that depends on the
// path, their addresses tell.

#include "Bufferize/Steps.h"
#include "Support/Memory.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// What a memref may be a view of.
struct Origins {
  SmallVector<Operation *> allocations;
  /// It may have been made by external code, or kept in memory.
  bool isUnknown = false;
  /// What was there before, allocations on the stack, and results of `memref.get_global`.
  SetVector<Value> others;
};

/// The values that an op with regions may pass on as `value`, its result or a region's argument.
SmallVector<Value> passedAs(Value value, RegionBranchOpInterface op) {
  RegionBranchInverseSuccessorMapping sources;
  op.getSuccessorInputOperandMapping(sources);
  return llvm::map_to_vector(sources.lookup(value), [](OpOperand *use) { return use->get(); });
}

/// `ub.unreachable` has become an assertion that fails, and poison for the results.
bool isNeverReached(Operation *op) {
  while (op && isa<ub::PoisonOp, arith::ConstantOp>(op))
    op = op->getPrevNode();
  auto assertion = dyn_cast_if_present<cf::AssertOp>(op);
  return assertion && matchPattern(assertion.getArg(), m_Zero());
}

class OriginSearch {
public:
  OriginSearch(Operation *maker, func::FuncOp function, SymbolTable &symbols)
      : maker(maker), function(function), symbols(symbols) {}

  Origins run(Value memref) {
    values.insert(memref);
    // The list grows as the loop runs.
    for (size_t next = 0; next < values.size();) {
      Value value = underlyingBuffer(values[next++]);
      if (isOlder(value))
        origins.others.insert(value);
      else if (auto argument = dyn_cast<BlockArgument>(value))
        visit(argument);
      else
        visit(cast<OpResult>(value));
    }
    return std::move(origins);
  }

private:
  bool isOlder(Value value) const {
    Operation *op = value.getDefiningOp();
    if (maker == function)
      return !op && value.getParentBlock() == &maker->getRegion(0).front();
    op = op ? op : value.getParentBlock()->getParentOp();
    return function->isAncestor(op) && !maker->isAncestor(op);
  }

  void visit(BlockArgument argument) {
    Block *block = argument.getOwner();
    Operation *parent = block->getParentOp();
    if (!block->isEntryBlock()) {
      for (BlockOperand &edge : block->getUses())
        values.insert(cast<BranchOpInterface>(edge.getOwner())
                          .getSuccessorOperands(edge.getOperandNumber())[argument.getArgNumber()]);
    } else if (isa<func::FuncOp>(parent)) {
      for (func::CallOp call : calls[parent])
        values.insert(call.getOperand(argument.getArgNumber()));
      reached[parent].push_back(argument.getArgNumber());
    } else {
      visitPassed(argument, parent);
    }
  }

  void visit(OpResult result) {
    Operation *op = result.getOwner();
    if (isa<memref::AllocOp, bufferization::CloneOp>(op))
      origins.allocations.push_back(op);
    else if (isa<memref::GetGlobalOp, memref::AllocaOp>(op))
      origins.others.insert(result);
    else if (isa<arith::SelectOp>(op))
      values.insert_range(op->getOperands().drop_front());
    else if (isa<memref::DistinctObjectsOp>(op))
      values.insert(op->getOperand(result.getResultNumber()));
    else if (auto call = dyn_cast<func::CallOp>(op))
      visitCall(call, result.getResultNumber());
    else if (!isNeverReached(op))
      visitPassed(result, op);
  }

  void visitCall(func::CallOp call, unsigned result) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    origins.isUnknown |= callee.isExternal() || callee == function;
    calls[callee].push_back(call);
    for (unsigned argument : reached[callee])
      values.insert(call.getOperand(argument));
    for (func::ReturnOp end : callee.getOps<func::ReturnOp>())
      values.insert(end.getOperand(result));
  }

  void visitPassed(Value value, Operation *op) {
    auto branch = dyn_cast<RegionBranchOpInterface>(op);
    SmallVector<Value> sources = branch ? passedAs(value, branch) : SmallVector<Value>();
    origins.isUnknown |= sources.empty();
    values.insert_range(sources);
  }

  Operation *maker;
  func::FuncOp function;
  SymbolTable &symbols;
  SetVector<Value> values;
  /// For each function, the calls that the search has entered, and the arguments that it has met.
  DenseMap<Operation *, SmallVector<func::CallOp>> calls;
  DenseMap<Operation *, SmallVector<unsigned>> reached;
  Origins origins;
};

/// Whether a global can hold a memref, and so keep it for the next call.
bool mayKeepBuffers(SymbolTable &symbols) {
  return llvm::any_of(cast<ModuleOp>(symbols.getOp()).getOps<memref::GlobalOp>(),
                      [](memref::GlobalOp global) {
                        return isa<BaseMemRefType>(global.getType().getElementType());
                      });
}

} // namespace

void freeIfMadeIn(FoldingBuilder &b, ValueRange memrefs, Operation *maker, SymbolTable &symbols) {
  bool isEntry = isa<func::FuncOp>(maker);
  auto function = isEntry ? cast<func::FuncOp>(maker) : maker->getParentOfType<func::FuncOp>();
  auto addressOf = [&](Value memref) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, memref);
  };
  // Each buffer, with whether it is to be freed; null for always.
  llvm::MapVector<Value, Value> buffers;
  for (Value memref : memrefs) {
    if (!isa<MemRefType>(memref.getType()) || buffers.contains(memref = underlyingBuffer(memref)))
      continue;
    Origins origins = OriginSearch(maker, function, symbols).run(memref);
    auto isOnStack = [](Value other) { return other.getDefiningOp<memref::AllocaOp>(); };
    if (origins.allocations.empty() || origins.isUnknown || mayKeepBuffers(symbols) ||
        llvm::any_of(origins.others, isOnStack) ||
        (!isEntry &&
         llvm::any_of(origins.allocations, [&](Operation *op) { return isExposed(op, symbols); })))
      continue;
    SmallVector<Value> others;
    for (Value other : origins.others)
      others.push_back(other.getDefiningOp<memref::GetGlobalOp>()
                           ? b.clone(*other.getDefiningOp())->getResult(0)
                           : other);
    for (Value earlier : llvm::make_first_range(buffers))
      if (!areDistinct(earlier, memref))
        others.push_back(earlier);
    Value isOwn;
    for (Value other : others) {
      Value address = addressOf(memref);
      isOwn = b.both(isOwn, b.is(address, IntTest::ne, addressOf(other)));
    }
    buffers[memref] = isOwn;
  }
  for (auto [memref, isOwn] : buffers) {
    OpBuilder::InsertionGuard guard(b);
    if (isOwn)
      b.enterIf(isOwn);
    memref::DeallocOp::create(b, memref);
  }
}

} // namespace pleat::bufferize
