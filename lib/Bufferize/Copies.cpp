// Where upstream's analysis would wrongly let tensors share memory, or take too long to decide,
// they get copies beforehand.

#include "ABI/Signature.h"
#include "Bufferize/Bufferize.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace pleat {
namespace {

/// Upstream's analysis of a chain of updates takes more than cubic time. Past this length, a chain
/// goes on in short pieces.
constexpr int kMaxUpdatesInPlace = 48;
constexpr int kUpdatesPerPiece = 16;

/// `use` is of a ranked tensor.
void useCopy(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  use.set(AllocTensorOp::create(builder, use.getOwner()->getLoc(),
                                cast<RankedTensorType>(use.get().getType()), ValueRange(),
                                use.get()));
}

/// Gives each use its own empty tensor: sharing one would only tie unrelated ops to one buffer.
void splitEmptyTensors(ModuleOp module) {
  for (tensor::EmptyOp empty : collect<tensor::EmptyOp>(module)) {
    if (isInsideKernel(empty))
      continue;
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      // At the user, but outside loops that the original was outside of.
      Operation *user = empty->getBlock()->findAncestorOpInBlock(*use.getOwner());
      use.set(OpBuilder(user ? user : empty).clone(*empty)->getResult(0));
    }
    empty.erase();
  }
}

/// Upstream takes an `outs` that the body ignores to be overwritten whole, whatever its map.
void keepUnwrittenElements(linalg::LinalgOp op) {
  if (isInsideKernel(op))
    return;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    auto type = dyn_cast<RankedTensorType>(init.get().getType());
    if (!type || op.payloadUsesValueFromOperand(&init) ||
        op.getMatchingIndexingMap(&init).isPermutation())
      continue;
    useCopy(init);
  }
}

/// Copies a tensor now and then on its way down a long, straight chain of updates.
void breakLongChains(ModuleOp module) {
  DenseMap<Value, int> updates;
  for (auto op : collect<DestinationStyleOpInterface>(module)) {
    if (isInsideKernel(op))
      continue;
    for (OpResult result : op->getResults()) {
      int count = updates.lookup(op.getTiedOpOperand(result)->get()) + 1;
      updates[result] = count;
      if (count < kMaxUpdatesInPlace || count % kUpdatesPerPiece != 0 || result.use_empty())
        continue;
      OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
      auto copy = AllocTensorOp::create(
          builder, op.getLoc(), cast<RankedTensorType>(result.getType()), ValueRange(), result);
      result.replaceAllUsesExcept(copy, copy);
      updates[copy] = count;
    }
  }
}

/// Upstream takes a write at the origin, of a vector no smaller than the tensor, to replace all of
/// it. It overlooks the mask and the permutation, and so would not copy what they leave.
void copyUnderPartialWrites(ModuleOp module) {
  for (auto write : collect<vector::TransferWriteOp>(module)) {
    auto type = dyn_cast<RankedTensorType>(write.getBase().getType());
    bool isPartial = write.getMask() ||
                     (write.hasOutOfBoundsDim() && !write.getPermutationMap().isMinorIdentity());
    if (!type || !isPartial || !type.hasStaticShape() || write.isMasked() ||
        write.getBase().getDefiningOp<tensor::EmptyOp>() ||
        !llvm::all_of(write.getIndices(), [](Value index) { return isZeroInteger(index); }) ||
        llvm::any_of(llvm::zip(type.getShape(), write.getVectorType().getShape()),
                     [](auto sizes) { return std::get<0>(sizes) > std::get<1>(sizes); }))
      continue;
    useCopy(write.getBaseMutable());
  }
}

/// `tensor`, and those that it may be a view or a choice of, or with `throughUpdates` an update of.
SetVector<Value> findSources(Value tensor, bool throughUpdates = false) {
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t next = 0; next < sources.size(); ++next) {
    auto result = dyn_cast<OpResult>(sources[next]);
    Operation *op = result ? result.getOwner() : nullptr;
    if (isa_and_present<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op)) {
      for (Region &region : op->getRegions())
        for (scf::YieldOp yield : region.getOps<scf::YieldOp>())
          sources.insert(yield.getOperand(result.getResultNumber()));
    } else if (throughUpdates && isa_and_present<DestinationStyleOpInterface>(op)) {
      sources.insert(cast<DestinationStyleOpInterface>(op).getTiedOpOperand(result)->get());
    } else if (isa_and_present<arith::SelectOp, func::CallOp, tensor::CastOp,
                               tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                               tensor::ExtractSliceOp, tensor::ReshapeOp>(op) ||
               (throughUpdates &&
                isa_and_present<scf::ForOp, scf::WhileOp, vector::ScatterOp>(op))) {
      for (Value operand : op->getOperands())
        if (isa<TensorType>(operand.getType()))
          sources.insert(operand);
    }
  }
  return sources;
}

/// What these ops yield may be overwritten next, and upstream loses track of a tensor from outside.
/// For `scf.for` that happens only if it has just put a copy in that tensor's place.
void copyYieldedCaptures(scf::YieldOp yield) {
  Operation *parent = yield->getParentOp();
  if (!isa<scf::ForOp, scf::IndexSwitchOp, scf::WhileOp>(parent))
    return;
  auto isCaptured = [&](Value tensor) {
    return !parent->isAncestor(tensor.getParentBlock()->getParentOp());
  };
  for (OpOperand &operand : yield->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    if (isa<scf::ForOp>(parent)
            ? isCaptured(operand.get())
            : llvm::any_of(findSources(operand.get(), /*throughUpdates=*/true), isCaptured))
      useCopy(operand);
  }
}

/// Upstream takes whatever a loop's body makes for new memory, which may be overwritten next.
void copyYieldedConstants(Operation *terminator) {
  if (!isa<scf::ConditionOp, scf::YieldOp>(terminator) ||
      !isa<scf::ForOp, scf::IndexSwitchOp, scf::WhileOp>(terminator->getParentOp()))
    return;
  auto isBorrowed = [](Value tensor) {
    return isa_and_present<arith::ConstantOp, ToTensorOp>(tensor.getDefiningOp());
  };
  for (OpOperand &operand : terminator->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()) &&
        llvm::any_of(findSources(operand.get()), isBorrowed))
      useCopy(operand);
}

/// Upstream takes the tensors that a loop carries, or that a switch or a call gives, to lie apart,
/// even where one is passed on twice.
void separateCarriedTensors(Operation *terminator) {
  Operation *parent = terminator->getParentOp();
  if (!isa<func::ReturnOp, scf::ConditionOp, scf::YieldOp>(terminator) ||
      !isa<func::FuncOp, scf::ForOp, scf::IndexSwitchOp, scf::WhileOp>(parent) ||
      parent->hasAttr(kEntryTag) || parent->hasAttr(kShapesTag))
    return;
  DenseSet<Value> carried;
  for (OpOperand &operand : terminator->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    SetVector<Value> sources = findSources(operand.get());
    if (llvm::any_of(sources, [&](Value source) { return carried.contains(source); }))
      useCopy(operand);
    else
      carried.insert_range(sources);
  }
}

/// Upstream reshapes an unranked buffer as if it were dense, though it may be a view.
void copyBeforeRankIsLost(ModuleOp module) {
  if (llvm::all_of(collect<tensor::ReshapeOp>(module),
                   [](tensor::ReshapeOp op) { return op.getSource().getType().hasRank(); }))
    return;
  for (tensor::CastOp op : collect<tensor::CastOp>(module))
    if (op.getSource().getType().hasRank() && !op.getType().hasRank())
      useCopy(op.getSourceMutable());
}

/// Keeps `uses`, and those of the views that they make, from writing to their tensors.
void copyWhereUpdated(SetVector<OpOperand *> uses, const AnalysisState &state) {
  for (size_t next = 0; next < uses.size(); ++next) {
    OpOperand &use = *uses[next];
    if (!isa<RankedTensorType>(use.get().getType()))
      continue;
    // Only the analysis could tell what a callee does.
    if (isa<func::CallOp>(use.getOwner()) || state.bufferizesToMemoryWrite(use)) {
      useCopy(use);
      continue;
    }
    for (AliasingValue alias : state.getAliasingValues(use))
      for (OpOperand &later : alias.value.getUses())
        uses.insert(&later);
  }
}

/// Upstream does not know that these bodies repeat, and would let one iteration update a tensor
/// from outside that the next one reads.
void copyUpdatedCaptures(Operation *loop, const AnalysisState &state) {
  if (!isa<linalg::LinalgOp, scf::ParallelOp, tensor::PadOp>(loop) || isInsideKernel(loop))
    return;
  SetVector<OpOperand *> uses;
  visitUsedValuesDefinedAbove(loop->getRegions(), [&](OpOperand *use) { uses.insert(use); });
  copyWhereUpdated(std::move(uses), state);
}

/// Upstream cannot copy an unranked tensor, so it refuses a call that would update one.
void copyUpdatedUnranked(Operation *op, const AnalysisState &state) {
  if (!isa<tensor::CastOp, tensor::ReshapeOp>(op) ||
      !isa<UnrankedTensorType>(op->getOperand(0).getType()))
    return;
  SetVector<OpOperand *> uses;
  uses.insert_range(llvm::make_pointer_range(op->getUses()));
  copyWhereUpdated(std::move(uses), state);
}

} // namespace

void separateTensors(ModuleOp module, const BufferizationOptions &options) {
  splitEmptyTensors(module);
  module.walk(keepUnwrittenElements);
  module.walk(copyYieldedCaptures);
  module.walk(copyYieldedConstants);
  module.walk(separateCarriedTensors);
  copyBeforeRankIsLost(module);
  AnalysisState unanalyzed(options);
  module.walk([&](Operation *op) {
    copyUpdatedCaptures(op, unanalyzed);
    copyUpdatedUnranked(op, unanalyzed);
  });
  breakLongChains(module);
  copyUnderPartialWrites(module);
}

} // namespace pleat
