// Decides what the host does: it owns the buffers, runs the loops and branches that hold launches,
// and computes the integers that those need. Each stretch of other ops becomes a launch of one
// invocation. A value that leaves its launch is computed again if that is cheap, and otherwise goes
// through a slot in a buffer.

#include "Dispatch/Aliases.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Expressions.h"
#include "Dispatch/Steps.h"
#include "Support/DeadOps.h"
#include "Support/Kernels.h"
#include "Support/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// A scalar that takes more ops than this is passed, and not computed again.
constexpr int kMaxRepeatedOps = 32;

class Partition {
public:
  explicit Partition(func::FuncOp function) : function(function) {}

  LogicalResult run() {
    findHostStructure();
    findHostAssertions();
    for (Operation *op : llvm::to_vector(host))
      for (const Channel &channel : channelsOf(op))
        if (failed(keepOffHost(channel)))
          return failure();
    // The list grows as the loop runs.
    for (size_t next = 0; next < host.size();)
      for (OpOperand &operand : host[next++]->getOpOperands())
        if (failed(bringToHost(operand)))
          return failure();
    wrapStretches(function.front());
    for (gpu::LaunchOp launch : collect<gpu::LaunchOp>(function))
      if (failed(importValues(launch)))
        return failure();
    for (auto &[scalar, slots] : slotBuffers) {
      FoldingBuilder b(function.getLoc(), slots.buffer);
      slots.buffer->setOperand(0, b.index(slots.count));
    }
    for (gpu::LaunchOp launch : serial) {
      eraseDeadOps(launch);
      if (llvm::hasSingleElement(launch.getBody().front()))
        launch.erase();
      else
        adoptBuffers(launch);
    }
    return success();
  }

private:
  struct Slot {
    Value buffer;
    int64_t position;
  };

  struct Slots {
    memref::AllocOp buffer;
    int64_t count = 0;
  };

  void findHostStructure() {
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      bool makesBuffer = llvm::any_of(op->getResults(), isMemRef) ||
                         (isa<scf::WhileOp>(op) && llvm::any_of(op->getOperands(), isMemRef));
      if (isa<gpu::LaunchOp, memref::CopyOp, func::ReturnOp>(op) || isProbe(op) ||
          (makesBuffer && !isa<memref::ReinterpretCastOp>(op)))
        for (Operation *outer = op; outer != function && host.insert(outer);)
          outer = outer->getParentOp();
      return isa<gpu::LaunchOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
    for (Operation *op : llvm::to_vector(host))
      if (!isa<gpu::LaunchOp>(op))
        for (Region &region : op->getRegions())
          for (Block &block : region)
            host.insert(block.getTerminator());
  }

  /// A check of scalar arguments needs no kernel, and the host can really stop.
  void findHostAssertions() {
    DenseSet<Value> plain;
    auto isPlain = [&](Value value) { return isOnHost(value) || plain.contains(value); };
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto read = dyn_cast<memref::LoadOp>(op);
      bool readsArgument = read && isHostInteger(read.getType()) && isReadOnly(read.getMemRef());
      if (llvm::all_of(op->getOperands(), isPlain)) {
        if (isa<cf::AssertOp>(op))
          host.insert(op);
        else if (readsArgument || isHostArithmetic(op) || isa<memref::ReinterpretCastOp>(op))
          plain.insert(op->getResult(0));
      }
      return host.contains(op) && !isa<gpu::LaunchOp>(op) ? WalkResult::advance()
                                                          : WalkResult::skip();
    });
  }

  bool isOnHost(Value value) const {
    return !value.getDefiningOp() || host.contains(value.getDefiningOp());
  }

  FailureOr<Slot> makeSlot(Value value) {
    Type scalar = scalarOf(value.getType());
    if (!scalar)
      return emitError(value.getLoc())
             << "a value of type " << value.getType() << " cannot pass between kernels";
    Slots &slots = slotBuffers[scalar];
    if (!slots.buffer) {
      auto b = FoldingBuilder::atBlockBegin(function.getLoc(), &function.front());
      Value count = b.index(0);
      slots.buffer = memref::AllocOp::create(b, bufferOf(scalar), count);
      host.insert(count.getDefiningOp());
      host.insert(slots.buffer);
    }
    int64_t position = slots.count;
    slots.count += llvm::alignTo(countScalars(value.getType()), 4);
    return Slot{slots.buffer, position};
  }

  static void store(FoldingBuilder &b, Value value, const Slot &slot) {
    storeElement(b, value, slot.buffer, b.index(slot.position));
  }

  static Value load(FoldingBuilder &b, Type type, const Slot &slot) {
    return loadElement(b, type, slot.buffer, b.index(slot.position));
  }

  /// Passes through a slot what the host's control flow carries but the host cannot hold. A
  /// boolean that nothing reads takes its place.
  LogicalResult keepOffHost(const Channel &channel) {
    Type type = channel.values.front().getType();
    if (isHostInteger(type) || isa<MemRefType>(type))
      return success();
    FailureOr<Slot> slot = makeSlot(channel.values.front());
    if (failed(slot))
      return failure();
    for (OpOperand *source : channel.sources) {
      FoldingBuilder b(source->getOwner()->getLoc(), source->getOwner());
      store(b, source->get(), *slot);
      source->set(b.truth(false));
    }
    for (Value value : channel.values) {
      auto b = FoldingBuilder::after(value);
      value.replaceAllUsesWith(load(b, type, *slot));
      value.setType(b.getI1Type());
    }
    return success();
  }

  LogicalResult bringToHost(OpOperand &operand) {
    Value value = operand.get();
    if (!isMemRef(value) && !isHostInteger(value.getType()))
      return emitError(operand.getOwner()->getLoc())
             << "a host cannot compute with " << value.getType();
    if (isOnHost(value))
      return success();
    Operation *op = value.getDefiningOp();
    if (isHostArithmetic(op) || isa<memref::LoadOp, memref::ReinterpretCastOp>(op)) {
      host.insert(op);
      return success();
    }
    Value &read = readBack[value];
    if (!read) {
      Slot slot = *makeSlot(value);
      auto b = FoldingBuilder::after(value);
      store(b, value, slot);
      read = load(b, value.getType(), slot);
      host.insert(read.getDefiningOp());
    }
    operand.set(read);
    return success();
  }

  /// Whether the kernels that come before `op` must be launched before it.
  static bool waitsForDevice(Operation *op) {
    if (auto read = dyn_cast<memref::LoadOp>(op))
      return !isReadOnly(read.getMemRef());
    return op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() ||
           isa<memref::CopyOp>(op) || isProbe(op);
  }

  void wrapStretches(Block &block) {
    SmallVector<Operation *> stretch;
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if ((isHostArithmetic(&op) || isa<cf::AssertOp>(op)) &&
          llvm::all_of(op.getOperands(), [&](Value operand) { return isOnHost(operand); }))
        host.insert(&op);
      if (!host.contains(&op)) {
        stretch.push_back(&op);
        continue;
      }
      if (!stretch.empty() && waitsForDevice(&op))
        wrap(std::exchange(stretch, {}), &op);
      if (!isa<gpu::LaunchOp>(op))
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            wrapStretches(inner);
    }
  }

  void wrap(ArrayRef<Operation *> stretch, Operation *before) {
    const auto *work = llvm::find_if_not(stretch, isMemoryEffectFree);
    FoldingBuilder b((work == stretch.end() ? stretch.front() : *work)->getLoc(), before);
    Value one = b.index(1);
    auto launch = gpu::LaunchOp::create(b, one, one, one, one, one, one);
    b.setInsertionPointToEnd(&launch.getBody().front());
    Operation *end = gpu::TerminatorOp::create(b);
    for (Operation *op : stretch)
      op->moveBefore(end);
    serial.push_back(launch);
  }

  /// The ops that it takes to compute `value` from what the host has, or else too many.
  int costToRepeat(Value value) {
    if (isOnHost(value) || isConstant(value))
      return 0;
    if (auto found = costs.find(value); found != costs.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    auto read = dyn_cast<memref::LoadOp>(op);
    bool canRepeat = op->getNumRegions() == 0 && !isa<VectorType>(value.getType()) &&
                     (isMemoryEffectFree(op) || (read && isReadOnly(read.getMemRef())));
    int cost = canRepeat ? 1 : kMaxRepeatedOps + 1;
    for (Value operand : op->getOperands())
      if (cost <= kMaxRepeatedOps)
        cost += costToRepeat(operand);
    return costs[value] = cost;
  }

  /// A value for the builder's launch to use in place of one from outside.
  FailureOr<Value> import(FoldingBuilder &b, Value value, DenseMap<Value, Value> &imported) {
    if (Value known = imported.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    bool mustRepeat = isConstant(value) || isa_and_present<memref::ReinterpretCastOp>(op);
    if (isOnHost(value) && !mustRepeat)
      return value;
    if (mustRepeat || costToRepeat(value) <= kMaxRepeatedOps) {
      IRMapping mapping;
      for (Value operand : op->getOperands()) {
        FailureOr<Value> inside = import(b, operand, imported);
        if (failed(inside))
          return failure();
        mapping.map(operand, *inside);
      }
      b.clone(*op, mapping);
      return imported[value] = mapping.lookup(value);
    }
    if (!spilled.contains(value)) {
      FailureOr<Slot> slot = makeSlot(value);
      if (failed(slot))
        return failure();
      auto atSource = FoldingBuilder::after(value);
      store(atSource, value, spilled[value] = *slot);
    }
    return imported[value] = load(b, value.getType(), spilled[value]);
  }

  LogicalResult importValues(gpu::LaunchOp launch) {
    SmallVector<OpOperand *> uses;
    launch.getBody().walk([&](Operation *op) {
      for (OpOperand &operand : op->getOpOperands())
        if (!launch.getBody().isAncestor(operand.get().getParentRegion()))
          uses.push_back(&operand);
    });
    auto b = FoldingBuilder::atBlockBegin(launch.getLoc(), &launch.getBody().front());
    DenseMap<Value, Value> imported;
    for (OpOperand *use : uses) {
      FailureOr<Value> inside = import(b, use->get(), imported);
      if (failed(inside))
        return failure();
      use->set(*inside);
    }
    return success();
  }

  /// Makes private the small buffers that only this invocation uses.
  static void adoptBuffers(gpu::LaunchOp launch) {
    SetVector<Operation *> allocs;
    launch.getBody().walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (auto alloc = operand.getDefiningOp<memref::AllocOp>())
          allocs.insert(alloc);
    });
    int64_t bytes = 0;
    for (Operation *alloc : allocs) {
      Value buffer = alloc->getResult(0);
      int64_t count = getConstantIntValue(alloc->getOperand(0)).value_or(kTooManyElements);
      if (count == 0 || bytes + count * elementBytesOf(buffer) > kMaxPrivateBytes ||
          alloc->getBlock() != launch->getBlock() ||
          !llvm::all_of(alloc->getUsers(), [&](Operation *op) { return launch->isAncestor(op); }))
        continue;
      bytes += count * elementBytesOf(buffer);
      auto b = FoldingBuilder::atBlockBegin(alloc->getLoc(), &launch.getBody().front());
      buffer.replaceAllUsesWith(memref::AllocaOp::create(
          b, MemRefType::get({count}, cast<MemRefType>(buffer.getType()).getElementType())));
      alloc->erase();
    }
  }

  func::FuncOp function;
  SetVector<Operation *> host;
  SmallVector<gpu::LaunchOp> serial;
  llvm::MapVector<Type, Slots> slotBuffers;
  DenseMap<Value, Value> readBack;
  DenseMap<Value, Slot> spilled;
  DenseMap<Value, int> costs;
};

} // namespace

LogicalResult partition(func::FuncOp function) { return Partition(function).run(); }

} // namespace pleat::dispatch
