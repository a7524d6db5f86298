// A function takes a bounded frame without asking, which its export checks for before it starts
// (see Frames.h). Whatever could take more asks for it first, and fails if the thread has no room.

#include "Backend/Steps.h"
#include "Support/Assertions.h"
#include "Support/Calls.h"
#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"
#include "Support/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace pleat {
namespace {

/// The heap buffers that a function keeps on its stack are this small, each and together.
constexpr int64_t kSmallBufferBytes = 4 << 10;
constexpr int64_t kPromotedBytes = 64 << 10;
/// All the buffers in a function's frame.
constexpr int64_t kFrameBytes = 1 << 20;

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
  int64_t budget = kPromotedBytes;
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

int64_t stackBytesOf(Type element) {
  if (auto memref = dyn_cast<MemRefType>(element))
    return 8 * (3 + 2 * memref.getRank());
  return (isa<UnrankedMemRefType>(element) ? 16 : bytesOf(element)) *
         (isScalable(element) ? kAssumedVscale : 1);
}

/// Of the static sizes only.
uint64_t knownBytes(memref::AllocaOp buffer) {
  uint64_t bytes = stackBytesOf(buffer.getType().getElementType());
  for (int64_t size : buffer.getType().getShape())
    if (ShapedType::isStatic(size))
      bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);
  return bytes;
}

/// Fails before `op` unless the stack has room for its buffer, if it has one.
void askForStack(Operation *op, Location loc, const Twine &purpose) {
  FoldingBuilder b(loc, op);
  Type word = b.getI64Type();
  auto buffer = dyn_cast<memref::AllocaOp>(op);
  Value bytes = b.integer(word, static_cast<int64_t>(buffer ? knownBytes(buffer) : 0));
  // A size that is negative or overflows becomes one that must fail.
  for (Value size : buffer ? ValueRange(buffer.getDynamicSizes()) : ValueRange()) {
    auto product =
        arith::MulUIExtendedOp::create(b, bytes, arith::IndexCastOp::create(b, word, size));
    Value fits = b.is(product.getHigh(), IntTest::eq, 0);
    bytes = b.select(fits, product.getLow(), b.integer(word, -1));
  }
  Value hasRoom = callSupport(b, kHasStackFunction, b.getI1Type(), bytes);
  cf::AssertOp::create(b, hasRoom, ("the stack has no room for " + purpose).str())
      ->setAttr(kOutOfMemoryTag, b.getUnitAttr());
}

/// Static buffers move to the start of the function, where LLVM can keep them in registers.
/// For the others, an iteration gives back its stack space unless it passes a buffer on.
void boundFrame(func::FuncOp function, bool mayRecur) {
  Block &entry = function.front();
  Operation *first = &*llvm::find_if_not(entry, llvm::IsaPred<memref::AllocaOp>);
  uint64_t budget = kFrameBytes;
  SetVector<Block *> iterations;
  for (Operation *op : collect<Operation *>(function)) {
    if (!takesStack(op))
      continue;
    Block *iteration = enclosingIteration(op);
    bool isPassedOn = iteration && llvm::any_of(iteration->getTerminator()->getOperandTypes(),
                                                llvm::IsaPred<BaseMemRefType>);
    bool piles =
        isPassedOn || function.getBody().findAncestorBlockInRegion(*op->getBlock()) != &entry;
    auto buffer = dyn_cast<memref::AllocaOp>(op);
    if (buffer && !piles && op->getNumOperands() == 0 && knownBytes(buffer) <= budget) {
      budget -= knownBytes(buffer);
      op->moveBefore(&entry, entry.begin());
      continue;
    }
    if (buffer || piles)
      askForStack(op, op->getLoc(), "'" + spell(op->getResult(0).getType()) + "'");
    if (iteration && !isPassedOn)
      iterations.insert(iteration);
  }
  for (Block *iteration : iterations) {
    auto b = FoldingBuilder::atBlockBegin(iteration->getParent()->getLoc(), iteration);
    Value top = LLVM::StackSaveOp::create(b, LLVM::LLVMPointerType::get(b.getContext()));
    b.setInsertionPoint(iteration->getTerminator());
    LLVM::StackRestoreOp::create(b, top);
  }
  if (mayRecur)
    askForStack(first, function.getLoc(), "a deeper recursion");
}

/// Any function may be reached again through its address.
DenseSet<Region *> findRecursiveBodies(ModuleOp module) {
  DenseSet<Region *> bodies;
  for (auto [function, isRecursive] : calleesFirst(module))
    if (isRecursive)
      bodies.insert(&function.getBody());
  SymbolTable symbols(module);
  module.walk([&](func::ConstantOp address) {
    bodies.insert(&symbols.lookup<func::FuncOp>(address.getValue()).getBody());
  });
  return bodies;
}

} // namespace

void planStack(ModuleOp module) {
  DenseSet<Region *> recursive = findRecursiveBodies(module);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    bool mayRecur = recursive.contains(&function.getBody());
    // Each level of a recursion would keep its buffers, even those that it has freed.
    if (!mayRecur)
      promoteSmallBuffers(function);
    boundFrame(function, mayRecur);
  }
}

Value callSupport(ImplicitLocOpBuilder &b, StringRef name, Type result, Value argument) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto routine = module.lookupSymbol<func::FuncOp>(name);
  if (!routine) {
    auto atTop = FoldingBuilder::atBlockBegin(b.getLoc(), module.getBody());
    routine = func::FuncOp::create(atTop, name, b.getFunctionType(argument.getType(), result));
    routine.setPrivate();
  }
  return func::CallOp::create(b, routine, argument).getResult(0);
}

} // namespace pleat
