// Cuts vectors into tiles of a native shape. Upstream's patterns unroll the ops that compute; here
// each tile of a movement becomes a movement of the tiles that it reads.

#include "Dialect/Lanes/Transforms.h"
#include "Support/Ops.h"
#include "Upstream/Rewrite.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;

namespace pleat::lanes {

/// The largest tile that divides both `shape` and `native`, which are aligned at their ends.
static SmallVector<int64_t> getTileShape(ArrayRef<int64_t> shape, ArrayRef<int64_t> native) {
  SmallVector<int64_t> tile(shape.size(), 1);
  for (auto [part, size, limit] :
       llvm::zip(llvm::reverse(tile), llvm::reverse(shape), llvm::reverse(native)))
    part = size <= limit ? size : std::gcd(size, limit);
  return tile;
}

namespace {

/// How a type is cut. Scalars and scalable dimensions stay whole.
struct Tiling {
  Tiling(Type type, ArrayRef<int64_t> native) : shape(getShape(type)), tileType(type) {
    if (auto vector = dyn_cast<VectorType>(type)) {
      sizes = getTileShape(vector.getShape(), native);
      for (auto [size, whole] : llvm::zip_equal(sizes, shape)) {
        size = whole.isFixed() ? size : whole.getCoefficient();
        grid.push_back(whole.getCoefficient() / size);
      }
      tileType = VectorType::get(sizes, vector.getElementType(), vector.getScalableDims());
    }
  }

  int64_t countTiles() const { return llvm::product_of(grid); }
  SmallVector<int64_t> getOffsets(int64_t tile) const {
    return computeElementwiseMul(delinearize(tile, computeStrides(grid)), sizes);
  }
  IndexMap getTile(int64_t tile) const {
    return getBox(shape, getOffsets(tile), getShape(tileType));
  }
  /// The tile that holds the lane at `position`, and the lane's number there.
  std::pair<int64_t, Count> locate(const Count &position) const {
    int64_t tile = 0;
    Count lane;
    for (auto [dim, coordinate] : llvm::enumerate(getCoordinates(position, shape))) {
      int64_t step = shape[dim].isFixed() ? coordinate.getCoefficient() / sizes[dim] : 0;
      tile = tile * grid[dim] + step;
      lane =
          lane * (shape[dim].isFixed() ? sizes[dim] : shape[dim]) + coordinate - step * sizes[dim];
    }
    return {tile, lane};
  }

  Shape shape;
  Type tileType;
  SmallVector<int64_t> sizes;
  SmallVector<int64_t> grid;
};

class MovementUnroller {
public:
  MovementUnroller(MLIRContext *context, ArrayRef<int64_t> native)
      : builder(context), native(native) {}
  void unroll(Value result, const Movement &movement);

private:
  Value getTile(Value whole, int64_t number);
  Movement readTiles(const Movement &movement);
  std::optional<SmallVector<Value>> replaceOneTile(Value result);

  OpBuilder builder;
  ArrayRef<int64_t> native;
  /// The tiles of each value that was cut; null until needed.
  DenseMap<Value, SmallVector<Value>> tiles;
};

} // namespace

Value MovementUnroller::getTile(Value whole, int64_t number) {
  Tiling tiling(whole.getType(), native);
  if (tiling.countTiles() == 1)
    return whole;
  Value &tile = tiles.try_emplace(whole, tiling.countTiles()).first->second[number];
  if (!tile) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(whole);
    tile = spell(builder, whole.getLoc(), {{whole}, tiling.getTile(number)}, tiling.tileType);
  }
  return tile;
}

/// `movement`, which gives one tile, as a movement of tiles.
Movement MovementUnroller::readTiles(const Movement &movement) {
  if (movement.isSmall()) {
    std::vector<Lane> lanes = movement.getLanes();
    for (Lane &lane : lanes) {
      if (!lane.source)
        continue;
      auto [tile, index] = Tiling(lane.source.getType(), native).locate(lane.index);
      lane = {getTile(lane.source, tile), index.getCoefficient()};
    }
    return Movement::fromLanes(lanes);
  }
  // A scalable tile is a reshape of one source tile, or else it reads the whole source.
  Value source = movement.sources.front();
  Tiling tiling(source.getType(), native);
  if (movement.map.getOffset().isSingleTerm()) {
    int64_t tile = tiling.locate(movement.map.getOffset()).first;
    if (tile < tiling.countTiles() && tiling.getTile(tile) == movement.map)
      return Movement::identity(getTile(source, tile));
  }
  return movement;
}

/// The tiles of an insertion of exactly one tile, as upstream's patterns leave in long chains.
std::optional<SmallVector<Value>> MovementUnroller::replaceOneTile(Value result) {
  auto insert = result.getDefiningOp<vector::InsertStridedSliceOp>();
  Tiling tiling(result.getType(), native);
  if (!insert || insert.getSourceVectorType() != tiling.tileType)
    return std::nullopt;
  SmallVector<int64_t> offsets = getI64SubArray(insert.getOffsets());
  int64_t replaced = tiling.locate(getBox(tiling.shape, offsets, {}).getOffset()).first;
  if (tiling.getOffsets(replaced) != offsets)
    return std::nullopt;
  SmallVector<Value> parts = tiles.lookup(insert.getDest());
  parts.resize(tiling.countTiles());
  parts[replaced] = insert.getValueToStore();
  return parts;
}

void MovementUnroller::unroll(Value result, const Movement &movement) {
  if (std::optional<SmallVector<Value>> parts = replaceOneTile(result)) {
    tiles[result] = std::move(*parts);
    return;
  }
  Tiling tiling(result.getType(), native);
  auto isCut = [&](Value value) { return Tiling(value.getType(), native).countTiles() > 1; };
  if (!isCut(result) && llvm::none_of(movement.sources, isCut))
    return;
  std::vector<Movement> parts;
  for (int64_t tile = 0; tile < tiling.countTiles(); ++tile) {
    std::optional<IndexMap> map = tiling.getTile(tile).after(movement.map);
    if (!map || !parts.emplace_back(Movement::get(movement.sources, *map)).isViewable())
      return;
  }

  Location loc = result.getLoc();
  builder.setInsertionPoint(result.getDefiningOp());
  SmallVector<Value> built;
  for (const Movement &part : parts)
    built.push_back(spell(builder, loc, readTiles(part), tiling.tileType));
  Value whole = built.front();
  if (built.size() > 1) {
    whole = ub::PoisonOp::create(builder, loc, result.getType());
    SmallVector<int64_t> strides(tiling.sizes.size(), 1);
    for (auto [number, tile] : llvm::enumerate(built))
      whole = vector::InsertStridedSliceOp::create(
          builder, loc, tile, whole, tiling.getOffsets(static_cast<int64_t>(number)), strides);
    tiles[whole] = std::move(built);
  }
  result.replaceAllUsesWith(whole);
}

/// Passes the running result from tile to tile. Upstream's pattern drops the accumulator.
static void unrollReduction(vector::ReductionOp op, ArrayRef<int64_t> nativeShape) {
  Tiling tiling(op.getSourceVectorType(), nativeShape);
  if (tiling.countTiles() == 1 || isa<vector::MaskOp>(op->getParentOp()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value result = op.getAcc();
  for (int64_t tile = 0; tile < tiling.countTiles(); ++tile) {
    Value part = spell(b, op.getLoc(), {{op.getVector()}, tiling.getTile(tile)}, tiling.tileType);
    result = vector::ReductionOp::create(b, op.getKind(), part, result, op.getFastmath());
  }
  replaceOp(op, result);
}

LogicalResult unroll(Operation *function, ArrayRef<int64_t> nativeShape) {
  function->walk([&](vector::ReductionOp op) { unrollReduction(op, nativeShape); });
  auto getNativeShape = [&](Operation *op) -> std::optional<SmallVector<int64_t>> {
    auto unrollable = dyn_cast<VectorUnrollOpInterface>(op);
    auto isScalable = [](Type type) { return hasLanes(type) && !countLanes(type).isFixed(); };
    // Upstream cuts a `constant_mask` into invalid ones. Canonicalizing folds its slices instead.
    if (!unrollable || isa<vector::ConstantMaskOp>(op) || isa<vector::MaskOp>(op->getParentOp()) ||
        (op->getNumResults() > 0 && getMovement(op->getResult(0))) ||
        llvm::any_of(llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()), isScalable))
      return std::nullopt;
    std::optional<SmallVector<int64_t, 4>> shape = unrollable.getShapeForUnroll();
    if (!shape || shape->empty())
      return std::nullopt;
    return getTileShape(*shape, nativeShape);
  };
  upstream::unrollVectors(function, getNativeShape);

  SmallVector<Value> results;
  function->walk([&](Operation *op) { llvm::append_range(results, op->getResults()); });
  MovementUnroller unroller(function->getContext(), nativeShape);
  for (Value result : results)
    if (std::optional<Movement> movement = getMovement(result))
      unroller.unroll(result, *movement);
  eraseDeadOps(function);
  return success();
}

} // namespace pleat::lanes
