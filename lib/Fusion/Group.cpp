// Gathers runs of tensor ops into `kernel.group` ops. It decides nothing about fusion: a group is
// as large as the program allows, and the scheduler divides it into stages.

#include "Formula/IndexBuilder.h"
#include "Formula/KernelOps.h"
#include "Fusion/Decoders.h"
#include "Fusion/Passes.h"
#include "Fusion/TensorOps.h"
#include "Support/DeadOps.h"
#include "Support/Memory.h"
#include "Support/States.h"
#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace pleat::schedule {

#define GEN_PASS_DEF_FORMGROUPSPASS
#include "pleat/Passes.h.inc"

namespace {

/// One loop over more tensors than this runs no faster than two, and takes much longer to compile.
constexpr int kMaxTensorsInALoop = 32;

/// Whether bufferization would have to copy `tensor` before writing to it.
bool isReadOnly(Value tensor) {
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return function && function.isPublic() && argument.getOwner()->isEntryBlock() &&
           !isState(tensor);
  }
  if (auto toTensor = tensor.getDefiningOp<bufferization::ToTensorOp>())
    return !toTensor.getWritable();
  return matchPattern(tensor, m_Constant());
}

/// The operands of `op`, and what its regions capture.
SetVector<Value> usedValues(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

/// Whether `op` uses `operand` for nothing but the result element of the same index.
bool mapsElementwise(OpOperand &operand) {
  auto op = dyn_cast<linalg::LinalgOp>(operand.getOwner());
  return op && op->getNumResults() == 1 && getReducedLoops(op).empty() &&
         op.getMatchingIndexingMap(&operand) == op.getIndexingMapsArray().back();
}

/// Whether `user` can never run after `op`, as long as no loop repeats them both.
bool isDoneBy(Operation *user, Operation *op) {
  while (!op->getBlock()->findAncestorOpInBlock(*user))
    if (isa<func::FuncOp>(op = op->getParentOp()))
      return false;
  Operation *outer = op->getBlock()->findAncestorOpInBlock(*user);
  return outer == op ? isa<scf::IfOp, scf::IndexSwitchOp>(op) : outer->isBeforeInBlock(op);
}

bool takesSamePart(tensor::ExtractSliceOp slice, Operation *insert) {
  return slice.getSource() == insert->getOperand(1) &&
         slice.isSameAs(cast<OffsetSizeAndStrideOpInterface>(insert), isEqualConstantIntOrValue);
}

/// Whether `insert` replaces half of its destination or more. Of a dynamic size, it may leave a
/// rim.
bool replacesMost(tensor::InsertSliceOp insert) {
  constexpr int64_t kWidestRim = 32;
  double share = 1;
  for (auto [dim, size] : llvm::enumerate(insert.getMixedSizes())) {
    int64_t whole = insert.getDestType().getDimSize(dim);
    if (std::optional<int64_t> part = getConstantIntValue(size);
        part && ShapedType::isStatic(whole))
      share *= static_cast<double>(*part) / static_cast<double>(std::max<int64_t>(whole, 1));
    else if (auto *rim = part ? nullptr : cast<Value>(size).getDefiningOp();
             !isa_and_present<arith::SubIOp, arith::AddIOp>(rim) ||
             !rim->getOperand(0).getDefiningOp<tensor::DimOp>() ||
             std::abs(getConstantIntValue(rim->getOperand(1)).value_or(kWidestRim)) >= kWidestRim)
      return false;
  }
  return share >= 0.5;
}

class GroupBuilder {
public:
  /// Adds `op` to the open group, or closes the group if `op` has to come after it.
  void visit(Operation *op) {
    if (accepts(op)) {
      members.insert(op);
      return;
    }
    // The group moves down to its last member, which must not take it past a write to memory.
    bool isBarrier = !isMemoryEffectFree(op) && !isa<cf::AssertOp>(op);
    if (!members.empty() && (isBarrier || op->hasTrait<OpTrait::IsTerminator>() ||
                             llvm::any_of(usedValues(op), [&](Value v) { return isMember(v); })))
      close();
  }

  void close();

private:
  bool isMember(Value value) const { return members.contains(value.getDefiningOp()); }

  bool isInside(Operation *op) const {
    Operation *ancestor = members.front()->getBlock()->findAncestorOpInBlock(*op);
    return members.contains(ancestor);
  }

  bool accepts(Operation *op) {
    if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
      return insert.hasUnitStride() && isMember(insert.getSource()) &&
             (isReadOnly(insert.getDest()) || isStencil(insert));
    if (isView(op))
      return isMember(op->getOperand(0));
    if (!isComputation(op))
      return false;
    // A tensor that is indexed by data must be in memory.
    if (op->walk([&](tensor::ExtractOp extract) {
            return isMember(extract.getTensor()) ? WalkResult::interrupt() : WalkResult::advance();
          }).wasInterrupted())
      close();
    auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
    if (linalgOp && (!getReducedLoops(linalgOp).empty() || isState(linalgOp.getDpsInits()[0])))
      streams.clear();
    if (std::ssize(streams) >= kMaxTensorsInALoop)
      close();
    for (OpOperand &operand : op->getOpOperands())
      if (isa<TensorType>(operand.get().getType()) && !isMember(operand.get()) &&
          readsElements(operand))
        streams.insert(operand.get());
    return true;
  }

  /// Such an update cannot be made in place. A whole new tensor is less work than a copy back.
  bool isStencil(tensor::InsertSliceOp insert) const {
    return replacesMost(insert) && llvm::any_of(insert.getDest().getUsers(), [&](Operation *user) {
             auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
             return slice && slice.getType() == insert.getSourceType() &&
                    !takesSamePart(slice, insert) &&
                    llvm::any_of(slice->getUsers(), [&](Operation *op) { return isInside(op); });
           });
  }

  bool isSliceOfUpdated(Operation *op) const;
  bool isSpare(Value tensor, ArrayRef<Value> taken) const;
  bool isOnlyMappedTo(Value tensor, Value result) const;
  Value findTensorToOverwrite(Value result, ArrayRef<Value> taken) const;
  Value findPreviousState(Value result, ArrayRef<Value> taken) const;
  SmallVector<Value> makeDestinations(ArrayRef<Value> results, Operation *before) const;
  void collectOperands(Operation *op, ArrayRef<Value> destinations, SetVector<Value> &inputs,
                       SetVector<Operation *> &body) const;

  SetVector<Operation *> members;
  /// What the members since the last reduction or new state read from outside.
  DenseSet<Value> streams;
};

/// Whether `tensor` has memory that may be written, and that nothing needs after the group.
bool GroupBuilder::isSpare(Value tensor, ArrayRef<Value> taken) const {
  Operation *source = tensor.getDefiningOp();
  if (isReadOnly(tensor) || (source && isFreeSource(source)) || llvm::is_contained(taken, tensor))
    return false;
  for (Operation *op = members.back(); op->getBlock() != tensor.getParentBlock();)
    if (!isa<scf::IfOp, scf::IndexSwitchOp>(op = op->getParentOp()))
      return false;
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    return isa<tensor::DimOp>(user) || isInside(user) ||
           (!isView(user) && isDoneBy(user, members.back()));
  });
}

/// Whether all that the group does with an element of `tensor` is to compute that of `result`.
bool GroupBuilder::isOnlyMappedTo(Value tensor, Value result) const {
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      if (reached[next] == result || !readsElements(use) ||
          (next == 0 && !isInside(use.getOwner())))
        continue;
      if (!members.contains(use.getOwner()) || !mapsElementwise(use))
        return false;
      reached.insert(use.getOwner()->getResult(0));
    }
  }
  return reached.contains(result);
}

/// The tensor that `result` is an elementwise update of, and takes the place of in a loop, a branch
/// or a larger tensor.
Value GroupBuilder::findPreviousState(Value result, ArrayRef<Value> taken) const {
  auto replaces = [&](Value tensor) {
    return llvm::any_of(result.getUsers(), [&](Operation *user) {
      auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
      if (slice && isa<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(user))
        return takesSamePart(slice, user);
      return isa<scf::YieldOp, scf::ConditionOp>(user) &&
             !(tensor.getDefiningOp() && isView(tensor.getDefiningOp()));
    });
  };
  for (Operation *member : members)
    for (Value tensor : member->getOperands())
      if (tensor.getType() == result.getType() && !isMember(tensor) && replaces(tensor) &&
          isSpare(tensor, taken) && isOnlyMappedTo(tensor, result))
        return tensor;
  return {};
}

/// The tensor at the head of the chain of `outs` that ends in `result`, if nothing else needs it.
/// Writing there keeps a loop that updates a tile from allocating.
Value GroupBuilder::findTensorToOverwrite(Value result, ArrayRef<Value> taken) const {
  Value head = result;
  while (isMember(head)) {
    auto op = head.getDefiningOp<DestinationStyleOpInterface>();
    if (!op)
      return {};
    head = op.getTiedOpOperand(cast<OpResult>(head))->get();
  }
  return isSpare(head, taken) ? head : Value();
}

SmallVector<Value> GroupBuilder::makeDestinations(ArrayRef<Value> results,
                                                  Operation *before) const {
  Program program(before->getLoc());
  CodegenOptions unused;
  IndexBuilder indexer(before, program, unused);
  Shapes shapes(
      program,
      [&](Value tensor, unsigned dim) {
        return isMember(tensor) ? std::nullopt : std::optional(indexer.sizeOf(tensor, dim));
      },
      [&](Value scalar) { return program.makeSymbol(scalar); });
  // In order, so that the derivation of a size never recurses far.
  for (Operation *member : members)
    for (Value result : member->getResults())
      shapes.of(result);

  SmallVector<Value> destinations;
  for (Value result : results) {
    Value destination = findTensorToOverwrite(result, destinations);
    if (!destination)
      destination = findPreviousState(result, destinations);
    if (!destination) {
      auto type = cast<RankedTensorType>(result.getType());
      Values sizes;
      for (int64_t dim : llvm::seq(type.getRank()))
        if (type.isDynamicDim(dim))
          sizes.push_back(indexer.valueOf(shapes.sizeOf(result, dim)));
      destination = tensor::EmptyOp::create(indexer.builder, type, sizes);
    }
    destinations.push_back(destination);
  }
  return destinations;
}

/// Bufferization must see such a slice, to tell that an update of its tensor spares it.
bool GroupBuilder::isSliceOfUpdated(Operation *op) const {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  if (!slice || isReadOnly(slice.getSource()))
    return false;
  return llvm::any_of(slice.getSource().getUses(), [&](OpOperand &use) {
    auto insert = dyn_cast<tensor::InsertSliceOp>(use.getOwner());
    return isa<tensor::ParallelInsertSliceOp>(use.getOwner()) ||
           (insert && &use == &insert.getDestMutable() && !isInside(insert));
  });
}

/// Appends `op` to `body`, after the constants, views and fills that it is cheaper to repeat inside
/// the group than to pass in.
void GroupBuilder::collectOperands(Operation *op, ArrayRef<Value> destinations,
                                   SetVector<Value> &inputs, SetVector<Operation *> &body) const {
  DenseSet<Value> indexed;
  op->walk([&](tensor::ExtractOp extract) { indexed.insert(extract.getTensor()); });
  for (Value value : usedValues(op)) {
    if (isMember(value) || llvm::is_contained(destinations, value))
      continue;
    Operation *source = value.getDefiningOp();
    bool isScalarConstant = matchPattern(value, m_Constant()) && !isa<ShapedType>(value.getType());
    bool repeat = source && (isScalarConstant || isFreeSource(source) ||
                             (isView(source) && !isSliceOfUpdated(source)));
    if (!repeat || indexed.contains(value))
      inputs.insert(value);
    else if (!body.contains(source))
      collectOperands(source, destinations, inputs, body);
  }
  body.insert(op);
}

void GroupBuilder::close() {
  if (members.empty())
    return;
  SmallVector<Value> results;
  for (Operation *member : members)
    for (Value result : member->getResults())
      if (!llvm::all_of(result.getUsers(), [&](Operation *user) { return isInside(user); }))
        results.push_back(result);

  if (!results.empty()) {
    Operation *last = members.back();
    SmallVector<Value> destinations = makeDestinations(results, last);
    SetVector<Value> inputs;
    SetVector<Operation *> body;
    for (Operation *member : members)
      collectOperands(member, destinations, inputs, body);

    OpBuilder builder(last);
    auto group = kernel::GroupOp::create(builder, last->getLoc(), ValueRange(results).getTypes(),
                                         inputs.getArrayRef(), destinations);
    Block *block = builder.createBlock(&group.getRegion());
    IRMapping mapping;
    for (Value operand : group.getOperands())
      mapping.map(operand, block->addArgument(operand.getType(), operand.getLoc()));
    for (Operation *op : body)
      if (members.contains(op) || !inputs.contains(op->getResult(0)))
        builder.clone(*op, mapping);
    kernel::YieldOp::create(builder, last->getLoc(), llvm::map_to_vector(results, [&](Value v) {
                              return mapping.lookup(v);
                            }));
    for (auto [result, replacement] : llvm::zip_equal(results, group.getResults()))
      result.replaceAllUsesWith(replacement);
  }
  for (Operation *member : llvm::reverse(members))
    member->erase();
  members.clear();
  streams.clear();
}

/// A fill that only a computation in the same block needs is repeated inside that one's group.
bool isLeftForConsumers(Operation *op) {
  return isa<linalg::FillOp>(op) && !op->use_empty() && isFreeSource(op) &&
         op->getOperand(1).getDefiningOp<tensor::EmptyOp>() &&
         llvm::all_of(op->getUsers(), isComputation);
}

/// Each op on dynamic sizes brings its own assertions, and most of them repeat others.
void dropRepeatedAssertions(Block &block) {
  DenseSet<Value> asserted;
  for (cf::AssertOp op : llvm::make_early_inc_range(block.getOps<cf::AssertOp>())) {
    auto test = op.getArg().getDefiningOp<arith::CmpIOp>();
    if (!asserted.insert(op.getArg()).second ||
        (test && test.getPredicate() == arith::CmpIPredicate::eq && test.getLhs() == test.getRhs()))
      op.erase();
  }
}

void formGroups(Block &block) {
  dropRepeatedAssertions(block);
  GroupBuilder builder;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isComputation(&op) && !isa<kernel::GroupOp>(op))
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          formGroups(nested);
    if (!isLeftForConsumers(&op))
      builder.visit(&op);
  }
  builder.close();
  // What the groups repeat inside may have no other user.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

struct FormGroupsPass : impl::FormGroupsPassBase<FormGroupsPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    insertShapedDependencies(registry);
    Base::getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (sinkDecoders(getOperation()))
      eraseDeadOps(getOperation());
    for (Block &block : getOperation().getBody())
      formGroups(block);
  }
};

} // namespace

} // namespace pleat::schedule
