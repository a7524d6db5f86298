#include "Backend/Steps.h"
#include "Support/Steps.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;

namespace pleat {
namespace {

/// The heap buffers that a function keeps on its stack are this small, each and together.
constexpr int64_t kSmallBufferBytes = 4 << 10;
constexpr int64_t kFrameBytes = 64 << 10;

/// The size of a small buffer of scalars, or nothing.
std::optional<int64_t> smallSize(MemRefType type) {
  if (!type.hasStaticShape() || !type.getLayout().isIdentity() || type.getMemorySpace() ||
      !type.getElementType().isIntOrFloat() || type.getNumElements() > kSmallBufferBytes)
    return std::nullopt;
  int64_t bytes = type.getNumElements() * llvm::divideCeilSigned(type.getElementTypeBitWidth(), 8);
  return bytes <= kSmallBufferBytes ? std::optional(bytes) : std::nullopt;
}

/// A buffer that its own block frees is freed nowhere else, and is dead by the next iteration.
void promoteSmallBuffers(func::FuncOp function) {
  int64_t budget = kFrameBytes;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (memref::DeallocOp dealloc : collect<memref::DeallocOp>(function)) {
    auto alloc = dealloc.getMemref().getDefiningOp<memref::AllocOp>();
    if (!alloc || alloc->getBlock() != dealloc->getBlock())
      continue;
    std::optional<int64_t> bytes = smallSize(alloc.getType());
    if (!bytes || *bytes > budget)
      continue;
    budget -= *bytes;
    builder.setInsertionPointToStart(&function.front());
    alloc.replaceAllUsesWith(
        memref::AllocaOp::create(builder, alloc.getLoc(), alloc.getType(), alloc.getAlignmentAttr())
            .getResult());
    dealloc.erase();
    alloc.erase();
  }
}

/// The innermost loop's block that holds `op`, if there is a loop.
Block *enclosingIteration(Operation *op) {
  for (; op->getParentOp(); op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op->getParentOp()))
      return op->getBlock();
  return nullptr;
}

/// Whether `op` takes stack space each time it runs. Unranked descriptors live there.
bool takesStack(Operation *op) {
  return isa<memref::AllocaOp>(op) ||
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedMemRefType>);
}

/// Static buffers move to the start of the function, where LLVM can keep them in registers.
/// For the others, an iteration gives back its stack space unless it passes a buffer on.
void boundLoopFrames(func::FuncOp function) {
  SetVector<Block *> iterations;
  for (Operation *op : collect<Operation *>(function)) {
    if (!takesStack(op))
      continue;
    Block *iteration = enclosingIteration(op);
    if (iteration &&
        llvm::any_of(iteration->getTerminator()->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
      continue;
    if (isa<memref::AllocaOp>(op) && op->getNumOperands() == 0 && function.getBody().hasOneBlock())
      op->moveBefore(&function.front(), function.front().begin());
    else if (iteration)
      iterations.insert(iteration);
  }
  for (Block *iteration : iterations) {
    auto b = ImplicitLocOpBuilder::atBlockBegin(iteration->getParent()->getLoc(), iteration);
    Value top = LLVM::StackSaveOp::create(b, LLVM::LLVMPointerType::get(b.getContext()));
    b.setInsertionPoint(iteration->getTerminator());
    LLVM::StackRestoreOp::create(b, top);
  }
}

DenseSet<Region *> findRecursiveBodies(ModuleOp module) {
  DenseSet<Region *> bodies;
  const CallGraph graph(module);
  for (auto component = llvm::scc_begin(&graph); !component.isAtEnd(); ++component)
    for (const CallGraphNode *node : *component)
      if (component.hasCycle() && !node->isExternal())
        bodies.insert(node->getCallableRegion());
  return bodies;
}

} // namespace

void planStack(ModuleOp module) {
  DenseSet<Region *> recursive = findRecursiveBodies(module);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    // Each level of a recursion would keep its buffers, even those that it has freed.
    if (!recursive.contains(&function.getBody()))
      promoteSmallBuffers(function);
    boundLoopFrames(function);
  }
}

} // namespace pleat
