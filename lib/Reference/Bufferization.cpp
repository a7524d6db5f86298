// The ops of `bufferization`. The result of a `to_tensor` shows its buffer: each op that uses it
// reads the buffer as it is then, or as it last was. docs/reference/memory.md has the other rules.

#include "Reference/Machine.h"
#include "Support/Snapshots.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::reference {
namespace {

void freeUnlessRetained(Machine &m, bufferization::DeallocOp op) {
  SmallPtrSet<Storage *, 4> owned, retained;
  SmallVector<View> buffers;
  for (auto [buffer, condition] : llvm::zip_equal(op.getMemrefs(), op.getConditions()))
    if (m.truth(m.at(condition).cell) && owned.insert(m.view(buffer).storage.get()).second)
      buffers.push_back(m.view(buffer));
  for (auto [buffer, result] : llvm::zip_equal(op.getRetained(), op.getUpdatedConditions())) {
    Storage *memory = m.at(buffer).view.storage.get();
    retained.insert(memory);
    m.define(result, Cell::of(owned.contains(memory)));
  }
  for (const View &buffer : buffers)
    if (!retained.contains(buffer.storage.get()))
      freeBuffer(buffer);
}

View copyToBuffer(Machine &m, const View &source, Type type, Storage::Kind kind) {
  View buffer = allocateBuffer(m, cast<BaseMemRefType>(type), source.sizes, kind);
  buffer.copyFrom(source);
  return buffer;
}

/// Whether the user may compute a result in the memory of the tensor.
bool mayOverwrite(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto withDestination = dyn_cast<DestinationStyleOpInterface>(user))
    return withDestination.isDpsInit(&use);
  if (isa<tensor::ExtractSliceOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          user))
    return llvm::any_of(user->getUses(), mayOverwrite);
  return !isa<tensor::DimOp, tensor::ExtractOp, tensor::RankOp, tensor::PadOp, tensor::ConcatOp,
              bufferization::ToBufferOp>(user) &&
         !(isa<func::ReturnOp>(user) && cast<func::FuncOp>(user->getParentOp()).isPublic());
}

/// Leaves open what the buffer holds, without that counting as a write.
void forgetContents(const View &buffer) {
  uint64_t version = buffer.storage->version;
  buffer.forEachPosition([&](int64_t position) {
    for (int64_t part = 0; part < buffer.width; ++part) {
      Cell cell = buffer.get(position, part);
      buffer.set(position, {.bits = cell.isKnown() ? cell.bits : 0, .error = kUnbounded}, part);
    }
  });
  buffer.storage->version = version;
}

/// The part of a `writable` buffer of which `tensor` is an update.
std::optional<View> findHome(Machine &m, Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto loop = dyn_cast<scf::ForOp>(op ? op : tensor.getParentBlock()->getParentOp()))
    return findHome(m, (op ? loop.getTiedLoopInit(cast<OpResult>(tensor))
                           : loop.getTiedLoopInit(cast<BlockArgument>(tensor)))
                           ->get());
  if (auto root = dyn_cast_if_present<bufferization::ToTensorOp>(op))
    return root.getWritable() ? std::optional(m.view(root.getBuffer())) : std::nullopt;
  if (auto update = dyn_cast_if_present<DestinationStyleOpInterface>(op))
    return findHome(m, update.getTiedOpOperand(cast<OpResult>(tensor))->get());
  if (!isa_and_present<tensor::ExtractSliceOp, tensor::CastOp, tensor::CollapseShapeOp,
                       tensor::ExpandShapeOp>(op))
    return std::nullopt;
  // A reshape keeps the order of the elements, which is all that a copy needs.
  std::optional<View> whole = findHome(m, op->getOperand(0));
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  if (!whole || !slice)
    return whole;
  if (Sizes sizes = m.view(slice.getSource()).sizes; sizes != Sizes(whole->sizes)) {
    if (whole->strides != rowMajorStrides(whole->sizes))
      refuse("stores into a slice of a reshaped buffer that has strides");
    whole = whole->reshaped(sizes);
  }
  return takeSlice(m, slice, *whole, slice.getType());
}

void materializeTensor(Machine &m, bufferization::MaterializeInDestinationOp op) {
  const View &source = m.view(op.getSource());
  requireSameSizes(source.sizes, m.view(op.getDest()).sizes);
  if (!op.getResult())
    return m.view(op.getDest()).copyFrom(source);
  if (std::optional<View> home = findHome(m, op.getDest()))
    home->copyFrom(source);
  m.define(op.getResult(), source);
}

} // namespace

void refreshTensors(Machine &m, Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    auto root = use.get().getDefiningOp<bufferization::ToTensorOp>();
    if (!root || root->hasAttr(kSnapshotTag))
      continue;
    const View &buffer = m.view(root.getBuffer());
    Storage &memory = *buffer.storage;
    // The tensor's cell holds the version of the buffer that it is a copy of.
    Datum &tensor = m.at(root.getResult());
    if (tensor.cell.bits != memory.version && memory.isLive && isa<tensor::ExtractOp>(op)) {
      tensor = buffer;
    } else if (tensor.cell.bits != memory.version) {
      bool wasLive = std::exchange(memory.isLive, true);
      tensor = m.copyOf(buffer);
      tensor.cell.bits = memory.version;
      memory.isLive = wasLive;
    }
    if (root.getWritable() && memory.isLive && mayOverwrite(use))
      forgetContents(buffer);
  }
}

void addBufferizationRules(Rules &rules) {
  using namespace bufferization;
  rules.add<ToTensorOp>([](Machine &m, auto op) {
    const View &buffer = m.view(op.getBuffer());
    buffer.requireLive();
    if (op->hasAttr(kSnapshotTag))
      return m.define(op, m.copyOf(buffer));
    buffer.storage->isWatched = true;
    m.define(op, buffer);
  });
  rules.add<ToBufferOp>([](Machine &m, auto op) {
    m.define(op, copyToBuffer(m, m.view(op.getTensor()), op.getType(), Storage::Kind::Borrowed));
  });
  rules.add<CloneOp>([](Machine &m, auto op) {
    m.define(op, copyToBuffer(m, m.view(op.getInput()), op.getType(), Storage::Kind::Heap));
  });
  rules.add<AllocTensorOp>([](Machine &m, AllocTensorOp op) {
    RankedTensorType type = op.getType();
    if (op.getCopy())
      m.define(op, m.take(op.getCopy()));
    else
      m.define(op,
               m.allocate(type.getElementType(), m.indices(type.getShape(), op.getDynamicSizes())));
  });
  rules.add<MaterializeInDestinationOp>([](Machine &m, auto op) { materializeTensor(m, op); });
  rules.add<DeallocOp>([](Machine &m, auto op) { freeUnlessRetained(m, op); });
  rules.add<DeallocTensorOp>([](Machine &, auto) {});
}

} // namespace pleat::reference
