// The program hands over the memrefs that it returns. The caller gets copies, so the entry frees
// those that the program has allocated. Where that depends on the path, their addresses tell.

#include "Bufferize/Steps.h"
#include "Support/Memory.h"
#include "Support/Steps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// What a memref may be a view of.
struct Origins {
  bool mayBeAllocated = false;
  /// It may have been made by external code, or kept in memory.
  bool isUnknown = false;
  /// Arguments of the entry, allocations on its stack, and results of `memref.get_global`.
  SetVector<Value> others;
};

/// The values that an op with regions may pass on as `value`, its result or a region's argument.
SmallVector<Value> passedAs(Value value, RegionBranchOpInterface op) {
  RegionBranchInverseSuccessorMapping sources;
  op.getSuccessorInputOperandMapping(sources);
  return llvm::map_to_vector(sources.lookup(value), [](OpOperand *use) { return use->get(); });
}

class OriginSearch {
public:
  OriginSearch(func::FuncOp entry, SymbolTable &symbols) : entry(entry), symbols(symbols) {}

  Origins run(Value memref) {
    values.insert(memref);
    // The list grows as the loop runs.
    for (size_t next = 0; next < values.size();) {
      Value value = underlyingBuffer(values[next++]);
      if (auto argument = dyn_cast<BlockArgument>(value))
        visit(argument);
      else
        visit(cast<OpResult>(value));
    }
    return std::move(origins);
  }

private:
  void visit(BlockArgument argument) {
    Block *block = argument.getOwner();
    Operation *parent = block->getParentOp();
    if (!block->isEntryBlock()) {
      for (BlockOperand &edge : block->getUses())
        values.insert(cast<BranchOpInterface>(edge.getOwner())
                          .getSuccessorOperands(edge.getOperandNumber())[argument.getArgNumber()]);
    } else if (parent == entry) {
      origins.others.insert(argument);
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
      origins.mayBeAllocated = true;
    else if (isa<memref::GetGlobalOp, memref::AllocaOp>(op))
      origins.others.insert(result);
    else if (isa<arith::SelectOp>(op))
      values.insert_range(op->getOperands().drop_front());
    else if (isa<memref::DistinctObjectsOp>(op))
      values.insert(op->getOperand(result.getResultNumber()));
    else if (auto call = dyn_cast<func::CallOp>(op))
      visitCall(call, result.getResultNumber());
    else
      visitPassed(result, op);
  }

  void visitCall(func::CallOp call, unsigned result) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    origins.isUnknown |= callee.isExternal();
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

  func::FuncOp entry;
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

void freeReturnedBuffers(ImplicitLocOpBuilder &b, ValueRange returned, SymbolTable &symbols) {
  auto entry = cast<func::FuncOp>(b.getInsertionBlock()->getParentOp());
  auto addressOf = [&](Value memref) -> Value {
    return memref::ExtractAlignedPointerAsIndexOp::create(b, memref);
  };
  // Each buffer, with whether it is to be freed; null for always.
  llvm::MapVector<Value, Value> buffers;
  for (Value memref : returned) {
    if (!isa<MemRefType>(memref.getType()) || buffers.contains(memref = underlyingBuffer(memref)))
      continue;
    Origins origins = OriginSearch(entry, symbols).run(memref);
    auto isOnStack = [](Value other) { return other.getDefiningOp<memref::AllocaOp>(); };
    if (!origins.mayBeAllocated || origins.isUnknown || mayKeepBuffers(symbols) ||
        llvm::any_of(origins.others, isOnStack))
      continue;
    SmallVector<Value> others;
    for (Value other : origins.others)
      others.push_back(isa<BlockArgument>(other) ? other
                                                 : b.clone(*other.getDefiningOp())->getResult(0));
    for (Value earlier : llvm::make_first_range(buffers))
      if (!areDistinct(earlier, memref))
        others.push_back(earlier);
    Value isOwn;
    for (Value other : others) {
      Value address = addressOf(memref);
      Value differs = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, address, addressOf(other));
      isOwn = isOwn ? arith::AndIOp::create(b, isOwn, differs) : differs;
    }
    buffers[memref] = isOwn;
  }
  for (auto [memref, isOwn] : buffers) {
    OpBuilder::InsertionGuard guard(b);
    if (isOwn)
      b.setInsertionPointToStart(scf::IfOp::create(b, isOwn, /*withElseRegion=*/false).thenBlock());
    memref::DeallocOp::create(b, memref);
  }
}

} // namespace pleat::bufferize
