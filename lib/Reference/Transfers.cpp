// The ops of `vector` that read or write a memref or a tensor.

#include "Reference/Machine.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::reference {
namespace {

/// Moves one element of `memory`, which takes `width` lanes.
void moveElement(Machine &m, const View &memory, int64_t position, const View &vector,
                 int64_t number, bool writes) {
  for (int64_t part = 0; part < memory.width; ++part) {
    int64_t lane = number * memory.width + part;
    if (writes)
      memory.set(position, vector.get(lane), part);
    else
      vector.set(lane, m.read(memory, position, part));
  }
}

/// `padding` is null for a write.
void transfer(Machine &m, VectorTransferOpInterface op, const View &memory, const View &vector,
              const Datum *padding) {
  AffineMap map = op.getPermutationMap();
  Sizes shape = Sizes(vector.sizes).take_front(map.getNumResults());
  const View *mask = op.getMask() ? &m.view(op.getMask()) : maskAround(m, op);
  // The mask's dimensions are those of the memory that the vector runs along, in their order.
  Point start = m.indices(op.getIndices()), dims, extents(start.size(), 1);
  for (auto [expr, size] : llvm::zip_equal(map.getResults(), shape)) {
    auto dim = dyn_cast<AffineDimExpr>(expr);
    dims.push_back(dim ? int64_t{dim.getPosition()} : -1);
    if (dim)
      extents[dim.getPosition()] = size;
  }
  Point maskStrides = rowMajorStrides(extents);
  SmallVector<bool> isInBounds = op.getInBoundsValues();
  View elements = vector;
  elements.width = memory.width;

  int64_t number = 0;
  forEachPoint(shape, [&](Sizes point) {
    Point indices = start;
    int64_t maskLane = 0;
    bool isOutside = false;
    for (auto [dim, step, isInside] : llvm::zip(dims, point, isInBounds)) {
      if (dim < 0)
        continue;
      bool overflows = llvm::AddOverflow(start[dim], step, indices[dim]);
      maskLane += step * maskStrides[dim];
      isOutside |=
          !isInside && (overflows || indices[dim] < 0 || indices[dim] >= memory.sizes[dim]);
    }
    if (!isOutside && m.isEnabled(mask, maskLane))
      moveElement(m, memory, memory.locate(indices), vector, number, !padding);
    else if (padding)
      m.writeElement(elements, number, *padding);
    ++number;
  });
}

/// An index may lead out of its row, as long as it stays among the elements of `memory`.
int64_t locateAcrossRows(const View &memory, Sizes indices) {
  if (memory.contains(indices) || memory.count() == 0)
    return memory.locate(indices);
  int64_t position = memory.offset, distance = 0;
  bool overflows = false;
  for (auto [index, stride] : llvm::zip_equal(indices, memory.strides))
    overflows |= llvm::MulOverflow(index, stride, distance) ||
                 llvm::AddOverflow(position, distance, position);
  if (overflows || position < memory.reach().first || position > memory.reach().second)
    return memory.locate(indices);
  memory.requireMemory(position, position);
  return position;
}

template <typename Op>
void accessIndexed(Machine &m, Op op, const View &memory, const View &vector, bool writes) {
  const View &steps = m.view(op.getIndices()), &mask = m.view(op.getMask());
  const View *outerMask = maskAround(m, op);
  for (int64_t lane = 0; lane < vector.storage->size; ++lane) {
    if (!m.isEnabled(outerMask, lane) || !m.isEnabled(&mask, lane))
      continue;
    Point indices = m.indices(op.getOffsets());
    int64_t step = m.index(steps.get(lane), *steps.format);
    if (indices.empty() ? step != 0 : llvm::AddOverflow(indices.back(), step, indices.back()))
      undefined("is out of range: it has the index " + Twine(step));
    moveElement(m, memory, locateAcrossRows(memory, indices), vector, lane, writes);
  }
}

/// The lanes that are set take consecutive elements.
template <typename Op>
void accessPacked(Machine &m, Op op, const View &memory, const View &vector, bool writes) {
  Point indices = m.indices(op.getIndices());
  for (int64_t lane = 0; lane < vector.storage->size; ++lane) {
    if (!m.isEnabled(&m.view(op.getMask()), lane))
      continue;
    moveElement(m, memory, locateAcrossRows(memory, indices), vector, lane, writes);
    if (!indices.empty())
      ++indices.back();
  }
}

void runMasked(Machine &m, vector::MaskOp op) {
  Datums results = m.run(op.getMaskRegion(), {});
  if (op.getPassthru()) {
    const View &mask = m.view(op.getMask()), &other = m.view(op.getPassthru());
    View result = m.copyOf(results.front().view);
    for (int64_t lane = 0; lane < result.storage->size; ++lane)
      if (!m.isEnabled(&mask, lane))
        result.set(lane, other.get(lane));
    results.front() = result;
  }
  m.define(op.getResults(), std::move(results));
}

/// The dimensions that the vector takes over lie together in memory.
View castToVectors(Machine &m, vector::TypeCastOp op) {
  View result = m.view(op.getMemref());
  MemRefType type = op.getResultMemRefType();
  result.base += std::exchange(result.offset, 0) * result.width * std::max<int64_t>(result.span, 1);
  result.width = m.widthOf(type.getElementType());
  result.sizes = Point(type.getShape());
  result.strides = rowMajorStrides(result.sizes);
  return result;
}

} // namespace

const View *maskAround(Machine &m, Operation *op) {
  auto masking = dyn_cast<vector::MaskOp>(op->getParentOp());
  return masking ? &m.view(masking.getMask()) : nullptr;
}

void accessBlock(Machine &m, const View &memory, Sizes start, const View &vector, bool writes,
                 const View *mask) {
  if (memory.width > 1)
    return moveElement(m, memory, memory.locate(start), vector, 0, writes);
  int64_t lane = 0;
  forEachPoint(vector.sizes, [&](Sizes point) {
    Point indices(start);
    for (auto [index, step] : llvm::zip(llvm::reverse(indices), llvm::reverse(point)))
      (void)llvm::AddOverflow(index, step, index);
    if (m.isEnabled(mask, lane)) {
      if (llvm::any_of(point.drop_back(std::min(point.size(), start.size())), std::identity()))
        undefined("is out of range: the vector has more dimensions than the memory");
      moveElement(m, memory, locateAcrossRows(memory, indices), vector, lane, writes);
    }
    ++lane;
  });
}

void addTransferRules(Rules &rules) {
  using namespace vector;
  rules.add<TransferReadOp>([](Machine &m, auto op) {
    View result = m.allocate(op.getVectorType());
    transfer(m, op, m.view(op.getBase()), result, &m.at(op.getPadding()));
    m.define(op, std::move(result));
  });
  rules.add<TransferWriteOp>([](Machine &m, auto op) {
    View memory = m.writable(op.getBase());
    transfer(m, op, memory, m.view(op.getValueToStore()), nullptr);
    if (op.getResult())
      m.define(op.getResult(), std::move(memory));
  });
  rules.add<LoadOp>([](Machine &m, auto op) {
    View result = m.allocate(op.getVectorType());
    accessBlock(m, m.view(op.getBase()), m.indices(op.getIndices()), result, /*writes=*/false);
    m.define(op, std::move(result));
  });
  rules.add<StoreOp>([](Machine &m, auto op) {
    accessBlock(m, m.writable(op.getBase()), m.indices(op.getIndices()),
                m.view(op.getValueToStore()), /*writes=*/true);
  });
  rules.add<MaskedLoadOp>([](Machine &m, auto op) {
    View result = m.writable(op.getPassThru());
    accessBlock(m, m.view(op.getBase()), m.indices(op.getIndices()), result, /*writes=*/false,
                &m.view(op.getMask()));
    m.define(op, std::move(result));
  });
  rules.add<MaskedStoreOp>([](Machine &m, auto op) {
    accessBlock(m, m.writable(op.getBase()), m.indices(op.getIndices()),
                m.view(op.getValueToStore()), /*writes=*/true, &m.view(op.getMask()));
  });
  rules.add<GatherOp>([](Machine &m, auto op) {
    View result = m.writable(op.getPassThru());
    accessIndexed(m, op, m.view(op.getBase()), result, /*writes=*/false);
    m.define(op, std::move(result));
  });
  rules.add<ScatterOp>([](Machine &m, auto op) {
    View memory = m.writable(op.getBase());
    accessIndexed(m, op, memory, m.view(op.getValueToStore()), /*writes=*/true);
    if (op->getNumResults() > 0)
      m.define(op->getResult(0), std::move(memory));
  });
  rules.add<ExpandLoadOp>([](Machine &m, auto op) {
    View result = m.writable(op.getPassThru());
    accessPacked(m, op, m.view(op.getBase()), result, /*writes=*/false);
    m.define(op, std::move(result));
  });
  rules.add<CompressStoreOp>([](Machine &m, auto op) {
    accessPacked(m, op, m.writable(op.getBase()), m.view(op.getValueToStore()), /*writes=*/true);
  });
  rules.add<MaskOp>([](Machine &m, auto op) { runMasked(m, op); });
  rules.add<TypeCastOp>([](Machine &m, auto op) { m.define(op, castToVectors(m, op)); });
}

} // namespace pleat::reference
