// A tensor that `bufferization.to_tensor` makes shows what its buffer holds when it is used: front
// ends make the tensor first, and fill the buffer afterwards. Every later stage takes a tensor for
// a value, so here the op moves, or is repeated, to behind the stores that its users must see.

#include "Load/ToTensor.h"

#include "Support/FoldingBuilder.h"
#include "Support/Memory.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat {
namespace {

using bufferization::MaterializeInDestinationOp;
using bufferization::ToTensorOp;

/// The ops that may change memory, each listed under itself and all the ops around it.
class Stores {
public:
  explicit Stores(ModuleOp module) {
    module.walk([&](Operation *op) {
      for (Value buffer : changedBuffers(op)) {
        for (Operation *outer = op; !isa<FunctionOpInterface, ModuleOp>(outer);
             outer = outer->getParentOp()) {
          if (changes[outer].empty())
            changers[outer->getBlock()].push_back(outer);
          changes[outer].push_back({buffer, isa<memref::DeallocOp>(op)});
        }
      }
    });
  }

  /// Whether `op` may store to `buffer`, or with `surely`, names it.
  bool storesTo(Operation *op, Value buffer, bool surely = false) const {
    return any(op, [&](const Change &change) {
      return !change.frees && (surely ? isSame(change.buffer, buffer)
                                      : !change.buffer || !areDistinct(change.buffer, buffer));
    });
  }

  bool frees(Operation *op, Value buffer) const {
    return any(op, [&](const Change &c) { return c.frees && isSame(c.buffer, buffer); });
  }

  /// The ops of `block` that change anything, in order.
  ArrayRef<Operation *> in(Block *block) const {
    auto found = changers.find(block);
    return found == changers.end() ? ArrayRef<Operation *>() : found->second;
  }

private:
  struct Change {
    Value buffer;
    bool frees;
  };

  static bool isSame(Value changed, Value buffer) {
    return changed && underlyingBuffer(changed) == underlyingBuffer(buffer);
  }

  bool any(Operation *op, function_ref<bool(const Change &)> holds) const {
    auto found = changes.find(op);
    return found != changes.end() && llvm::any_of(found->second, holds);
  }

  DenseMap<Operation *, SmallVector<Change, 1>> changes;
  DenseMap<Block *, SmallVector<Operation *>> changers;
};

/// Right after an op, or with none, as a block begins.
using Point = std::pair<Block *, Operation *>;

/// The earliest point from which `tensor`'s buffer stays as it is until `user`, or until it is
/// freed.
Point findReadPoint(ToTensorOp tensor, Operation *user, const Stores &stores) {
  Value buffer = tensor.getBuffer();
  SmallVector<Operation *> path{user};
  while (path.back()->getBlock() != tensor->getBlock())
    path.push_back(path.back()->getParentOp());
  Point point{tensor->getBlock(), tensor};
  for (Operation *op : llvm::reverse(path)) {
    Block *block = op->getBlock();
    if (Operation *parent = op->getParentOp(); op != path.back() &&
                                               !isa<scf::IfOp, scf::IndexSwitchOp>(parent) &&
                                               stores.storesTo(parent, buffer))
      point = {block, nullptr};
    for (Operation *earlier : stores.in(block)) {
      if (!earlier->isBeforeInBlock(op))
        break;
      if (op == path.back() && earlier->isBeforeInBlock(tensor))
        continue;
      if (stores.frees(earlier, buffer))
        return point;
      if (stores.storesTo(earlier, buffer))
        point = {block, earlier};
    }
  }
  return point;
}

/// A view of the tensor might be meant to show the stores that follow it, or not to.
LogicalResult refuseStaleViews(Operation *view, Value buffer, const Stores &stores) {
  if (!isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
          view))
    return success();
  for (Operation *user : view->getUsers()) {
    Operation *outer = view->getBlock()->findAncestorOpInBlock(*user);
    for (Operation *store : stores.in(view->getBlock()))
      if (outer && !isa<tensor::DimOp>(user) && !isa<MaterializeInDestinationOp>(store) &&
          view->isBeforeInBlock(store) && store->isBeforeInBlock(outer) &&
          stores.storesTo(store, buffer, /*surely=*/true))
        return emitError(store->getLoc(), "this changes a buffer while a view of its tensor is "
                                          "still to be used; make the view afterwards")
                   .attachNote(view->getLoc())
               << "the view is made here";
    if (failed(refuseStaleViews(user, buffer, stores)))
      return failure();
  }
  return success();
}

LogicalResult followStores(ArrayRef<ToTensorOp> tensors, const Stores &stores) {
  // A new op would make its block number its ops again, so all points are found first.
  SmallVector<llvm::MapVector<Point, SmallVector<OpOperand *>>> readers(tensors.size());
  for (auto [tensor, points] : llvm::zip_equal(tensors, readers)) {
    for (OpOperand &use : tensor->getUses()) {
      if (isa<tensor::DimOp, tensor::RankOp>(use.getOwner()))
        continue;
      if (failed(refuseStaleViews(use.getOwner(), tensor->getOperand(0), stores)))
        return failure();
      points[findReadPoint(tensor, use.getOwner(), stores)].push_back(&use);
    }
  }
  for (auto [original, points] : llvm::zip_equal(tensors, readers)) {
    ToTensorOp tensor = original;
    // An update in place must not show in a tensor that is read again.
    if (points.size() > 1 || (!points.empty() && points.front().first.first != tensor->getBlock()))
      tensor.setWritable(false);
    for (auto &[point, uses] : points) {
      if (point.second == tensor)
        continue;
      auto b = OpBuilder::atBlockBegin(point.first);
      if (point.second)
        b.setInsertionPointAfter(point.second);
      Value later = b.clone(*tensor)->getResult(0);
      for (OpOperand *use : uses)
        use->set(later);
    }
  }
  return success();
}

/// The part of a `writable` buffer that `tensor` is an update of, or null.
Value findDestination(FoldingBuilder &b, Value tensor) {
  while (true) {
    auto result = dyn_cast<OpResult>(tensor);
    Operation *op = result ? result.getOwner() : tensor.getParentBlock()->getParentOp();
    OpOperand *earlier = nullptr;
    if (auto source = dyn_cast<ToTensorOp>(op))
      return source.getWritable() ? source.getBuffer() : Value();
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
      auto whole =
          dyn_cast_if_present<TypedValue<MemRefType>>(findDestination(b, slice.getSource()));
      if (!whole)
        return nullptr;
      return makeSubview(b, whole, slice, slice.getType().getShape());
    }
    if (auto loop = dyn_cast<scf::ForOp>(op))
      earlier =
          result ? loop.getTiedLoopInit(result) : loop.getTiedLoopInit(cast<BlockArgument>(tensor));
    else if (auto update = dyn_cast<DestinationStyleOpInterface>(op); update && result)
      earlier = update.getTiedOpOperand(result);
    else if (isa<tensor::CastOp>(op))
      earlier = &op->getOpOperand(0);
    if (!earlier)
      return nullptr;
    tensor = earlier->get();
  }
}

/// Where a tensor lies shows only if the program also has it as a memref.
void materializeInBuffer(MaterializeInDestinationOp op) {
  if (op->getNumResults() == 0)
    return;
  FoldingBuilder b(op.getLoc(), op->getNextNode());
  if (Value buffer = findDestination(b, op.getDest()))
    MaterializeInDestinationOp::create(b, TypeRange(), op.getSource(), buffer, /*restrict=*/false,
                                       /*writable=*/true);
}

} // namespace

LogicalResult settleBufferTensors(ModuleOp module) {
  llvm::for_each(collect<MaterializeInDestinationOp>(module), materializeInBuffer);
  SmallVector<ToTensorOp> tensors = collect<ToTensorOp>(module);
  return tensors.empty() ? success() : followStores(tensors, Stores(module));
}

void dropTensorDestinations(ModuleOp module) {
  for (MaterializeInDestinationOp op : collect<MaterializeInDestinationOp>(module)) {
    if (op->getNumResults() == 0)
      continue;
    FoldingBuilder b(op);
    replaceOp(op, folded<tensor::CastOp>(b, op->getResultTypes()[0], op.getSource()));
  }
}

} // namespace pleat
