// Folds views into the loads and stores next to them.
//
// An access absorbs a view only if its rows stay rows: a transpose that would make it strided, or
// a reshape that would shorten its rows, stays in registers. Where a transfer has such a transpose
// or a broadcast to begin with, that becomes a view, which may cancel with others.

#include "Dialect/Lanes/Transforms.h"
#include "Support/FoldingBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::lanes {
namespace {

/// What a `load`, `store`, `transfer_read` or `transfer_write` touches.
struct Footprint {
  Value base;
  SmallVector<Value> indices;
  /// The shape of the vector. Rank 0 stands for a scalar access.
  Shape shape;
  /// The dimension of `base` that each dimension of the vector walks, or `Axes::none`.
  SmallVector<int64_t> dims;
  SmallVector<bool> inBounds;
  Value mask;

  ShapedType getBaseType() const { return cast<ShapedType>(base.getType()); }
  bool isPlain() const { return !mask && !llvm::is_contained(inBounds, false); }
  bool broadcasts() const { return llvm::is_contained(dims, Axes::none); }
  bool walksLastDims() const {
    int64_t rank = getBaseType().getRank();
    return llvm::equal(dims, llvm::seq<int64_t>(rank - std::ssize(dims), rank));
  }
};

} // namespace

static bool isRead(Operation *op) { return isa<vector::LoadOp, vector::TransferReadOp>(op); }

/// The value that `op` loads or stores.
static Value getAccessedVector(Operation *op) {
  return isRead(op) ? withItsMask(op)->getResult(0) : op->getOperand(0);
}

static std::optional<Footprint> getTransferFootprint(VectorTransferOpInterface transfer) {
  auto masking = dyn_cast<vector::MaskOp>(transfer->getParentOp());
  if ((masking && (masking.hasPassthru() || transfer.getMask())) ||
      isa<VectorType>(transfer.getShapedType().getElementType()))
    return std::nullopt;
  Footprint access{transfer.getBase(), transfer.getIndices(), getShape(transfer.getVectorType())};
  access.mask = masking ? masking.getMask() : transfer.getMask();
  for (auto [index, size] : llvm::enumerate(access.shape)) {
    if (transfer.isBroadcastDim(index)) {
      access.dims.push_back(Axes::none);
      access.inBounds.push_back(true);
      continue;
    }
    unsigned dim = transfer.getPermutationMap().getDimPosition(index);
    std::optional<int64_t> start = getConstantIntValue(access.indices[dim]);
    int64_t extent = access.getBaseType().getDimSize(dim);
    bool fits = start && *start >= 0 && *start <= extent && size.isAtMost(extent - *start);
    access.dims.push_back(dim);
    access.inBounds.push_back(fits || transfer.isDimInBounds(index));
  }
  return access;
}

static std::optional<Footprint> getFootprint(Operation *op) {
  auto vector = cast<VectorType>(getAccessedVector(op).getType());
  auto getDirectFootprint = [&](auto direct) {
    int64_t rank = direct.getMemRefType().getRank();
    return Footprint{direct.getBase(), direct.getIndices(), getShape(vector),
                     llvm::to_vector(llvm::seq<int64_t>(rank - vector.getRank(), rank)),
                     SmallVector<bool>(vector.getRank(), true)};
  };
  std::optional<Footprint> access;
  if (auto load = dyn_cast<vector::LoadOp>(op))
    access = getDirectFootprint(load);
  else if (auto store = dyn_cast<vector::StoreOp>(op))
    access = getDirectFootprint(store);
  else
    access = getTransferFootprint(cast<VectorTransferOpInterface>(op));

  // Elements narrower than a byte lie differently in memory as scalars and in vectors.
  Type element = vector.getElementType();
  bool isBytes =
      element.isIndex() || (element.isIntOrFloat() && element.getIntOrFloatBitWidth() % 8 == 0);
  if (!access || !hasLanes(vector) || !isBytes || access->getBaseType().getElementType() != element)
    return std::nullopt;
  return access;
}

/// The dimensions of the vector that walk memory, outermost first.
static SmallVector<int64_t> getMemoryOrder(const Footprint &access) {
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(std::ssize(access.dims)));
  llvm::erase_if(order, [&](int64_t dim) { return access.dims[dim] == Axes::none; });
  llvm::sort(order, [&](int64_t a, int64_t b) { return access.dims[a] < access.dims[b]; });
  return order;
}

/// The mask of `after`. A transfer's mask has its dimensions in the order of memory.
static Value moveMask(FoldingBuilder &b, const Footprint &before, const Axes &axes,
                      const Footprint &after) {
  SmallVector<int64_t> oldOrder = getMemoryOrder(before);
  Axes maskAxes;
  for (int64_t dim : oldOrder)
    maskAxes.offsets.push_back(axes.offsets[dim]);
  Shape shape;
  for (int64_t dim : getMemoryOrder(after)) {
    shape.push_back(after.shape[dim]);
    maskAxes.from.push_back(axes.from[dim] == Axes::none
                                ? Axes::none
                                : llvm::find(oldOrder, axes.from[dim]) - oldOrder.begin());
  }
  return applyMap(b, before.mask, maskAxes.toMap(getShape(before.mask.getType()), shape), shape);
}

Value spreadTransferMask(OpBuilder &builder, Operation *op, Value mask) {
  auto transfer = cast<VectorTransferOpInterface>(op);
  AffineMap map = compressUnusedDims(transfer.getPermutationMap());
  Shape given = getShape(mask.getType());
  Axes axes{{}, SmallVector<int64_t>(given.size())};
  for (unsigned dim = 0; dim < map.getNumResults(); ++dim)
    axes.from.push_back(transfer.isBroadcastDim(dim) ? Axes::none : map.getDimPosition(dim));
  VectorType type = transfer.getVectorType().clone(builder.getI1Type());
  return createView(builder, op->getLoc(), {{mask}, axes.toMap(given, getShape(type))}, type);
}

/// Absorbs a map that keeps dimensions apart, by choosing other indices and dimensions.
static std::optional<Footprint> absorbAxes(FoldingBuilder &b, Operation *op,
                                           const Footprint &before, const IndexMap &map,
                                           const Shape &shape) {
  std::optional<Axes> axes = Axes::match(map, before.shape, shape);
  if (!axes || axes->broadcasts(shape) || (shape.empty() && before.mask))
    return std::nullopt;
  for (auto [dim, isInBounds] : llvm::enumerate(before.inBounds))
    if (!isInBounds && (axes->offsets[dim] != 0 || !llvm::is_contained(axes->from, dim)))
      return std::nullopt;

  // A unit dimension takes the dimension of memory that it would have by default.
  Footprint after{before.base, before.indices, shape};
  int64_t rank = before.getBaseType().getRank();
  for (auto [dim, from] : llvm::enumerate(axes->from)) {
    int64_t byDefault = rank - std::ssize(shape) + static_cast<int64_t>(dim);
    after.dims.push_back(from == Axes::none ? byDefault : before.dims[from]);
    after.inBounds.push_back(from == Axes::none || before.inBounds[from]);
  }
  if (std::ssize(shape) > rank ||
      llvm::SmallDenseSet<int64_t>(llvm::from_range, after.dims).size() != shape.size())
    return std::nullopt;
  if (!shape.empty()) {
    bool keepsRows = after.dims.back() == rank - 1 || after.dims.back() == before.dims.back();
    if (!keepsRows || (shape.back() == 1 && before.shape.back() != 1) ||
        (!isa<VectorTransferOpInterface>(op) && !after.walksLastDims()))
      return std::nullopt;
  }

  for (auto [dim, offset] : llvm::zip_equal(before.dims, axes->offsets))
    if (offset != 0)
      after.indices[dim] = b.with<arith::AddIOp>(after.indices[dim], offset);
  if (before.mask)
    after.mask = moveMask(b, before, *axes, after);
  return after;
}

/// Absorbs the flattening of rows that lie one after another in memory, by collapsing the memref.
static std::optional<Footprint> absorbFlattening(FoldingBuilder &b, const Footprint &before,
                                                 const IndexMap &map, const Shape &shape) {
  auto type = dyn_cast<MemRefType>(before.base.getType());
  if (!type || !type.getLayout().isIdentity() || !before.isPlain() || !before.walksLastDims() ||
      shape.size() != 1 || !map.isFixed() || map != IndexMap::identity(getLaneCount(before.shape)))
    return std::nullopt;
  ArrayRef<Count> rows = ArrayRef(before.shape).drop_while([](auto &size) { return size == 1; });
  int64_t first = type.getRank() - std::ssize(rows);
  for (int64_t dim = first + 1; dim < type.getRank(); ++dim)
    if (rows[dim - first] != type.getDimSize(dim))
      return std::nullopt;

  Footprint after{{}, before.indices, shape, {first}, {true}};
  after.indices.truncate(first + 1);
  Groups groups;
  for (int64_t dim = 0; dim <= first; ++dim)
    groups.push_back({dim});
  for (int64_t dim = first + 1; dim < type.getRank(); ++dim) {
    groups.back().push_back(dim);
    Value row = b.with<arith::MulIOp>(after.indices.back(), type.getDimSize(dim));
    after.indices.back() = b.plus(row, before.indices[dim]);
  }
  after.base = memref::CollapseShapeOp::create(b, before.base, groups);
  return after;
}

/// The access that touches `map` of the lanes of `before`, as a value of shape `shape`.
static std::optional<Footprint> absorb(FoldingBuilder &b, Operation *op, const Footprint &before,
                                       const IndexMap &map, const Shape &shape) {
  if (std::optional<Footprint> after = absorbAxes(b, op, before, map, shape))
    return after;
  return absorbFlattening(b, before, map, shape);
}

static AffineMapAttr getPermutationMap(FoldingBuilder &b, const Footprint &access) {
  SmallVector<unsigned> dims(access.dims.begin(), access.dims.end());
  return AffineMapAttr::get(
      AffineMap::getMultiDimMapWithTargets(access.getBaseType().getRank(), dims, b.getContext()));
}

static Value createRead(FoldingBuilder &b, Operation *op, const Footprint &access, bool isAligned) {
  if (access.shape.empty() && isa<TensorType>(access.base.getType()))
    return tensor::ExtractOp::create(b, access.base, access.indices);
  if (access.shape.empty())
    return memref::LoadOp::create(b, access.base, access.indices);
  VectorType type = getVectorType(access.shape, access.getBaseType().getElementType());
  if (auto load = dyn_cast<vector::LoadOp>(op))
    return vector::LoadOp::create(b, type, access.base, access.indices, load.getNontemporalAttr(),
                                  isAligned ? load.getAlignmentAttr() : IntegerAttr());
  return vector::TransferReadOp::create(b, type, access.base, access.indices,
                                        getPermutationMap(b, access),
                                        cast<vector::TransferReadOp>(op).getPadding(), access.mask,
                                        b.getBoolArrayAttr(access.inBounds));
}

static Operation *createWrite(FoldingBuilder &b, Operation *op, const Footprint &access,
                              Value value) {
  if (access.shape.empty() && isa<TensorType>(access.base.getType()))
    return tensor::InsertOp::create(b, value, access.base, access.indices);
  if (access.shape.empty())
    return memref::StoreOp::create(b, value, access.base, access.indices);
  if (auto store = dyn_cast<vector::StoreOp>(op))
    return vector::StoreOp::create(b, value, access.base, access.indices,
                                   store.getNontemporalAttr(), store.getAlignmentAttr());
  return vector::TransferWriteOp::create(b, value, access.base, access.indices,
                                         getPermutationMap(b, access), access.mask,
                                         b.getBoolArrayAttr(access.inBounds));
}

static bool foldIntoRead(Operation *op, const Footprint &before) {
  Value loaded = getAccessedVector(op);
  Count lanes = countLanes(loaded.getType());
  FoldingBuilder b(op->getLoc(), withItsMask(op));
  if (lanes == 1) {
    if (!before.isPlain())
      return false;
    Value scalar = createRead(b, op, {before.base, before.indices}, true);
    loaded.replaceAllUsesWith(
        createView(b, op->getLoc(), Movement::identity(scalar), loaded.getType()));
    return true;
  }

  ViewOp view = getOnlyView(loaded);
  std::optional<IndexMap::Repeats> repeats =
      view ? view.getMap().getValue().splitRepeats() : std::nullopt;
  if (!repeats)
    return false;
  const IndexMap &map = repeats->distinct;
  Shape shape = getDistinctShape(*repeats, getShape(view.getType()));
  if (map.getSize() == lanes ? map.isIdentity() && shape == before.shape
                             : !isCheapSlice(map, loaded.getType()))
    return false;
  std::optional<Footprint> after = absorb(b, op, before, map, shape);
  if (!after)
    return false;
  redirectViews(loaded, repeats->spread);
  loaded.replaceAllUsesWith(createRead(b, op, *after, map.getOffset() == 0));
  return true;
}

static bool foldIntoWrite(Operation *op, const Footprint &before) {
  Value stored = op->getOperand(0);
  Movement movement = trace(stored);
  bool isOneLane = movement.map.getSize() == 1;
  std::optional<IndexMap> map = isOneLane ? IndexMap::identity(1) : movement.invert();
  if (!map || (!isOneLane && movement.sources.front() == stored))
    return false;
  Shape shape = isOneLane ? Shape() : getShape(movement.sources.front().getType());
  FoldingBuilder b(op->getLoc(), withItsMask(op));
  std::optional<Footprint> after = absorb(b, op, before, *map, shape);
  if (!after)
    return false;
  withItsMask(op)->replaceAllUsesWith(createWrite(b, op, *after, applyMap(b, stored, *map, shape)));
  return true;
}

/// Makes `op` an access in the order of memory and a view, unless its rows are rows there already.
static bool separateView(Operation *op, const Footprint &before) {
  SmallVector<int64_t> order = getMemoryOrder(before);
  auto liesWithinRow = [&](int64_t dim) {
    return before.shape[dim] != 1 && before.shape.back() != 1 &&
           before.dims[dim] > before.dims.back();
  };
  if ((!before.broadcasts() && llvm::none_of(order, liesWithinRow)) ||
      (order.empty() && before.mask))
    return false;
  Footprint after{before.base, before.indices};
  after.mask = before.mask;
  Axes axes{SmallVector<int64_t>(before.dims.size(), Axes::none),
            SmallVector<int64_t>(order.size())};
  for (auto [place, dim] : llvm::enumerate(order)) {
    after.shape.push_back(before.shape[dim]);
    after.dims.push_back(before.dims[dim]);
    after.inBounds.push_back(before.inBounds[dim]);
    axes.from[dim] = static_cast<int64_t>(place);
  }
  IndexMap map = axes.toMap(after.shape, before.shape);
  FoldingBuilder b(op->getLoc(), withItsMask(op));
  Value vector = getAccessedVector(op);
  if (isRead(op))
    vector.replaceAllUsesWith(
        createView(b, op->getLoc(), {{createRead(b, op, after, true)}, map}, vector.getType()));
  else
    withItsMask(op)->replaceAllUsesWith(
        createWrite(b, op, after, applyMap(b, vector, *map.invert(), after.shape)));
  return true;
}

/// Erases each access that `replace` has replaced, and says if there was one.
static bool replaceAccesses(Operation *function,
                            function_ref<bool(Operation *, const Footprint &)> replace) {
  // Collected first, because the `vector.mask` around an access goes with it.
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) {
    if (isRead(op) || isa<vector::StoreOp, vector::TransferWriteOp>(op))
      ops.push_back(op);
  });
  bool changed = false;
  for (Operation *op : ops) {
    std::optional<Footprint> access = getFootprint(op);
    if (access && replace(op, *access)) {
      withItsMask(op)->erase();
      changed = true;
    }
  }
  return changed;
}

void separateFromMemory(Operation *function) { replaceAccesses(function, separateView); }

bool foldIntoMemory(Operation *function) {
  return replaceAccesses(function, [](Operation *op, const Footprint &access) {
    return !access.broadcasts() &&
           (isRead(op) ? foldIntoRead(op, access) : foldIntoWrite(op, access));
  });
}

} // namespace pleat::lanes
