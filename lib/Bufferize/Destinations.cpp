// An empty tensor may be given any elements, so it may as well be the slice that its updates are
// going to replace. Whether they then happen there is for the analysis to say.

#include "Bufferize/Sharing.h"
#include "Bufferize/Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// How many ops may stand between an empty tensor and the op that puts it in its place.
constexpr int kMaxDistance = 256;

/// The operand that `result` is an update of, and has the sizes of.
OpOperand *findUpdated(OpResult result) {
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner())) {
    Value last = loop.getYieldedValues()[result.getResultNumber()];
    while (auto update = dyn_cast<OpResult>(last)) {
      OpOperand *earlier = findUpdated(update);
      if (!earlier)
        break;
      last = earlier->get();
    }
    return last == loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)) ||
                   cast<TensorType>(result.getType()).hasStaticShape()
               ? loop.getTiedLoopInit(result)
               : nullptr;
  }
  auto operands = result.getOwner()->getOpOperands();
  auto *use = llvm::find_if(operands, [&](OpOperand &use) { return updateOf(use) == result; });
  return use == operands.end() ? nullptr : use;
}

bool onlyComputesOrChecks(Operation *root) {
  return llvm::all_of(outsideKernels(root),
                      [](Operation *op) {
                        return isa<cf::AssertOp, scf::ForOp, scf::ForallOp, scf::IfOp>(op) ||
                               isMemoryEffectFree(op);
                      }) &&
         (isa<scf::ForOp, scf::ForallOp>(root) || isa<cf::AssertOp>(root) ||
          isMemoryEffectFree(root));
}

/// Moves the updates that lead from an empty tensor to the first operand of `end` right before that
/// op, and so after the checks of its destination. Gives their use of the empty tensor, or null.
OpOperand *gatherUpdates(Operation *end) {
  SmallPtrSet<Operation *, 4> updates;
  OpOperand *use = &end->getOpOperand(0);
  Operation *first = end;
  while (!use->get().getDefiningOp<tensor::EmptyOp>()) {
    auto result = dyn_cast<OpResult>(use->get());
    if (!result || !result.hasOneUse() || result.getParentBlock() != end->getBlock() ||
        std::ssize(updates) > kMaxDistance || !(use = findUpdated(result)))
      return nullptr;
    updates.insert(first = result.getOwner());
  }
  SmallVector<Operation *> ordered;
  int distance = 0;
  for (Operation *op = first; op != end; op = op->getNextNode()) {
    auto isUpdated = [&](Value value) { return updates.contains(value.getDefiningOp()); };
    bool isInTheWay = op->getNumRegions() > 0 || isa<DestinationStyleOpInterface>(op) ||
                      llvm::any_of(op->getOperands(), isUpdated);
    if (++distance > kMaxDistance || (!updates.contains(op) && isInTheWay) ||
        !onlyComputesOrChecks(op))
      return nullptr;
    if (updates.contains(op))
      ordered.push_back(op);
  }
  if (ordered.empty() || llvm::any_of(end->getOperands().drop_front(), [&](Value value) {
        return updates.contains(value.getDefiningOp());
      }))
    return nullptr;
  for (Operation *op : ordered)
    op->moveBefore(end);
  return use;
}

void forward(Operation *end, function_ref<Value(FoldingBuilder &, Type)> makeDestination) {
  OpOperand *use = gatherUpdates(end);
  if (!use)
    return;
  FoldingBuilder b(end->getLoc(), use->getOwner());
  Operation *empty = use->get().getDefiningOp();
  use->set(makeDestination(b, use->get().getType()));
  empty->erase();
}

} // namespace

void forwardDestinations(ModuleOp module) {
  for (Operation *op : llvm::filter_to_vector(
           outsideKernels(module),
           llvm::IsaPred<tensor::InsertSliceOp, bufferization::MaterializeInDestinationOp>)) {
    if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
      forward(op, [&](FoldingBuilder &b, Type type) -> Value {
        return tensor::ExtractSliceOp::create(b, cast<RankedTensorType>(type), insert.getDest(),
                                              insert.getMixedOffsets(), insert.getMixedSizes(),
                                              insert.getMixedStrides());
      });
    } else if (auto store = cast<bufferization::MaterializeInDestinationOp>(op);
               store.getRestrict() && store.getDest().getType().hasRank() &&
               store.getDest().getType().getShape() == store.getSource().getType().getShape()) {
      forward(op, [&](FoldingBuilder &b, Type type) -> Value {
        return bufferization::ToTensorOp::create(b, type, store.getDest(), /*restrict=*/true,
                                                 /*writeable=*/true);
      });
    }
  }
}

} // namespace pleat::bufferize
