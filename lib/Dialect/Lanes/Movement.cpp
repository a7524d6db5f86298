#include "Dialect/Lanes/Movement.h"

#include "Dialect/Lanes/Lanes.h"
#include "Support/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pleat::lanes {
namespace {

/// Finds which of several fixed-size values, laid end to end, holds a lane.
class Concatenation {
public:
  explicit Concatenation(ArrayRef<Value> values) {
    int64_t start = 0;
    for (Value value : values) {
      starts.push_back(start);
      auto vector = dyn_cast<VectorType>(value.getType());
      start += vector ? vector.getNumElements() : 1;
    }
  }

  /// The number of the value, and the lane within it.
  std::pair<size_t, int64_t> locate(int64_t lane) const {
    size_t number = llvm::upper_bound(starts, lane) - starts.begin() - 1;
    return {number, lane - starts[number]};
  }

private:
  SmallVector<int64_t> starts;
};

} // namespace

Movement Movement::identity(Value source) {
  return {{source}, IndexMap::identity(countLanes(source.getType()))};
}

Movement Movement::get(ArrayRef<Value> sources, const IndexMap &map) {
  Movement movement{llvm::to_vector<2>(sources), map};
  if (sources.size() == 1 && map.isStrided())
    return movement;
  if (map.isStrided()) {
    Count reach = map.getReach();
    Count start;
    for (Value source : sources) {
      Count offset = map.getOffset() - start;
      if (offset.hasNegativeTerm())
        break;
      start = start + countLanes(source.getType());
      if (reach.isAtMost(start))
        return {{source}, IndexMap::strided(map.getDigits(), offset)};
    }
  }
  if (movement.isSmall())
    return fromLanes(movement.getLanes());
  if (sources.size() > 1 && llvm::all_equal(sources)) {
    Count lanes = countLanes(sources.front().getType());
    if (auto single = map.after(IndexMap::strided({{std::ssize(sources), 0}, {lanes, 1}})))
      return {{sources.front()}, *single};
  }
  return movement;
}

Movement Movement::fromLanes(ArrayRef<Lane> lanes) {
  SmallVector<Value, 2> sources;
  llvm::SmallDenseMap<Value, int64_t> starts;
  int64_t end = 0;
  std::vector<int64_t> entries;
  entries.reserve(lanes.size());
  for (const Lane &lane : lanes) {
    if (!lane.source) {
      entries.push_back(IndexMap::poison);
      continue;
    }
    auto [start, isNew] = starts.try_emplace(lane.source, end);
    entries.push_back(start->second + lane.index);
    if (isNew) {
      sources.push_back(lane.source);
      end += countLanes(lane.source.getType()).getCoefficient();
    }
  }
  return {std::move(sources), IndexMap::table(std::move(entries))};
}

bool Movement::isFixed() const {
  return map.isFixed() && llvm::none_of(ValueRange(sources).getTypes(), isScalable);
}

bool Movement::isViewable() const {
  return isSmall() ||
         (sources.size() == 1 && Factoring::find(map, countLanes(sources.front().getType())));
}

std::optional<IndexMap> Movement::invert() const {
  if (sources.size() != 1 || map.getSize() != countLanes(sources.front().getType()))
    return std::nullopt;
  return map.invert();
}

std::vector<Lane> Movement::getLanes() const {
  Concatenation concatenation(sources);
  std::vector<int64_t> entries = map.tabulate();
  std::vector<Lane> lanes(entries.size());
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    if (entries[lane] == IndexMap::poison)
      continue;
    auto [number, index] = concatenation.locate(entries[lane]);
    lanes[lane] = {sources[number], index};
  }
  return lanes;
}

//===--- The map of each op ---===//

std::optional<IndexMap> getShuffleMap(ArrayRef<int64_t> mask, int64_t rowLanes) {
  IndexMap rows = IndexMap::table(mask.vec());
  if (rowLanes == 1)
    return rows;
  if (rows.isStrided()) {
    SmallVector<Digit> digits;
    for (const Digit &digit : rows.getDigits())
      digits.push_back({digit.extent, digit.stride * rowLanes});
    digits.push_back({rowLanes, 1});
    return IndexMap::strided(digits, rows.getOffset() * rowLanes);
  }
  if (std::ssize(mask) * rowLanes > IndexMap::maxTableSize)
    return std::nullopt;
  std::vector<int64_t> entries;
  for (int64_t row : mask)
    for (int64_t lane = 0; lane < rowLanes; ++lane)
      entries.push_back(row < 0 ? IndexMap::poison : row * rowLanes + lane);
  return IndexMap::table(std::move(entries));
}

IndexMap getInterleaveMap(const Count &lanes) {
  return IndexMap::strided({{lanes, 1}, {2, lanes}});
}

IndexMap getDeinterleaveMap(const Count &lanes, int64_t parity) {
  return IndexMap::strided({{lanes, 2}}, parity);
}

/// The part of `whole` at `position`, if that is constant and within bounds.
static std::optional<IndexMap> getPartAt(Type whole, ArrayRef<OpFoldResult> position) {
  Shape shape = getShape(whole);
  std::optional<SmallVector<int64_t>> offsets = getConstantIntValues(position);
  if (!offsets)
    return std::nullopt;
  for (auto [offset, size] : llvm::zip(*offsets, shape))
    if (offset < 0 || offset >= size.getCoefficient())
      return std::nullopt;
  return getBox(shape, *offsets, ArrayRef(shape).drop_front(position.size()));
}

/// The box `part` at `offsets` in `whole`, unless it may stick out.
static std::optional<IndexMap> getSliceAt(Type whole, ArrayAttr offsets, Type part) {
  IndexMap box = getBox(getShape(whole), getI64SubArray(offsets), getShape(part));
  if (!Axes::match(box, getShape(whole), getShape(part)))
    return std::nullopt;
  return box;
}

static IndexMap getBroadcastMap(const Shape &source, const Shape &result) {
  Axes axes{SmallVector<int64_t>(result.size() - source.size(), Axes::none),
            SmallVector<int64_t>(source.size())};
  for (auto [dim, size] : llvm::enumerate(source))
    axes.from.push_back(size == 1 ? Axes::none : static_cast<int64_t>(dim));
  return axes.toMap(source, result);
}

static std::optional<IndexMap> getMap(OpResult result) {
  Operation *owner = result.getOwner();
  Type type = result.getType();
  Type source = owner->getOperand(0).getType();
  Count lanes = countLanes(type);
  if (isReshape(owner) || isa<vector::ShapeCastOp, vector::FromElementsOp>(owner))
    return IndexMap::identity(lanes);
  auto insertAt = [&](const std::optional<IndexMap> &place) -> std::optional<IndexMap> {
    if (!place)
      return std::nullopt;
    return IndexMap::insertion(*place, lanes);
  };
  return TypeSwitch<Operation *, std::optional<IndexMap>>(owner)
      .Case([&](ViewOp op) { return op.getMap().getValue(); })
      .Case([&](vector::TransposeOp op) {
        Axes axes{llvm::to_vector(op.getPermutation()),
                  SmallVector<int64_t>(op.getPermutation().size())};
        return axes.toMap(getShape(source), getShape(type));
      })
      .Case([&](vector::BroadcastOp) { return getBroadcastMap(getShape(source), getShape(type)); })
      .Case([&](vector::ExtractOp op) { return getPartAt(source, op.getMixedPosition()); })
      .Case([&](vector::InsertOp op) { return insertAt(getPartAt(type, op.getMixedPosition())); })
      .Case([&](vector::ExtractStridedSliceOp op) {
        return getSliceAt(source, op.getOffsets(), type);
      })
      .Case([&](vector::InsertStridedSliceOp op) {
        return insertAt(getSliceAt(type, op.getOffsets(), source));
      })
      .Case([&](vector::ShuffleOp op) {
        return getShuffleMap(op.getMask(), lanes.getCoefficient() / std::ssize(op.getMask()));
      })
      .Case([&](vector::InterleaveOp) { return getInterleaveMap(countLanes(source)); })
      .Case([&](vector::DeinterleaveOp) {
        return getDeinterleaveMap(lanes, result.getResultNumber());
      })
      .Case([&](vector::ToElementsOp) { return IndexMap::strided({}, result.getResultNumber()); })
      .DefaultUnreachable("not a movement op");
}

std::optional<Movement> getMovement(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !(isReshape(op) ||
               isa<ViewOp, vector::ShapeCastOp, vector::TransposeOp, vector::BroadcastOp,
                   vector::ExtractOp, vector::InsertOp, vector::ExtractStridedSliceOp,
                   vector::InsertStridedSliceOp, vector::ShuffleOp, vector::InterleaveOp,
                   vector::DeinterleaveOp, vector::FromElementsOp, vector::ToElementsOp>(op)))
    return std::nullopt;
  SmallVector<Value> sources(op->getOperands());
  if (isa<vector::ExtractOp>(op))
    sources.truncate(1);
  if (isa<vector::InsertOp>(op))
    sources.truncate(2);
  if (!hasLanes(value.getType()) ||
      !llvm::all_of(sources, [](Value source) { return hasLanes(source.getType()); }))
    return std::nullopt;
  std::optional<IndexMap> map = getMap(cast<OpResult>(value));
  if (!map || map->getSize() != countLanes(value.getType()))
    return std::nullopt;
  return Movement::get(sources, *map);
}

std::optional<Movement> getMosaic(Value value) {
  // Every insertion of a chain is tried, so the walk is bounded.
  constexpr int64_t maxTiles = 1024;
  auto isInsertion = llvm::IsaAndPresentPred<vector::InsertOp, vector::InsertStridedSliceOp>;
  if (!isInsertion(value.getDefiningOp()) ||
      (value.hasOneUse() && isInsertion(*value.user_begin()) &&
       value.use_begin()->getOperandNumber() == 1))
    return std::nullopt;
  Type tileType = value.getDefiningOp()->getOperand(0).getType();
  Shape shape = getShape(value.getType());
  Shape tile = getShape(tileType);
  tile.insert(tile.begin(), shape.size() - tile.size(), 1);
  Shape grid;
  for (auto [whole, part] : llvm::zip_equal(shape, tile))
    grid.push_back(whole.divide(part).value_or(0));
  Count count = getLaneCount(grid);
  if (count == 0 || !count.isAtMost(maxTiles))
    return std::nullopt;

  Shape gridStrides = getStrides(grid);
  SmallVector<Value, 2> tiles(count.getCoefficient());
  for (size_t found = 0; found < tiles.size(); ++found) {
    Operation *op = value.getDefiningOp();
    if (!isInsertion(op) || op->getOperand(0).getType() != tileType)
      return std::nullopt;
    std::optional<IndexMap> patch = getMap(op->getOpResult(0));
    if (!patch || patch->getForm() != IndexMap::Form::Patch)
      return std::nullopt;
    Count number;
    for (auto [start, size, stride] :
         llvm::zip_equal(getCoordinates(patch->getOffset(), shape), tile, gridStrides)) {
      if (!start.divide(size))
        return std::nullopt;
      number = number + start.quotient(size) * stride;
    }
    if (std::exchange(tiles[number.getCoefficient()], op->getOperand(0)))
      return std::nullopt;
    value = op->getOperand(1);
  }
  SmallVector<Digit> digits;
  for (auto [steps, between, lanes, within] :
       llvm::zip_equal(grid, gridStrides, tile, getStrides(tile)))
    digits.append({{steps, between * countLanes(tileType)}, {lanes, within}});
  return Movement{std::move(tiles), IndexMap::strided(digits)};
}

//===--- Composition ---===//

using Definitions = ArrayRef<std::optional<Movement>>;

/// Composes by the algebra of digits, at a cost that does not depend on the number of lanes.
static std::optional<Movement> composeStrides(const Movement &outer, Definitions inner) {
  if (!outer.map.isStrided() || (inner.size() == 1 && !inner.front()))
    return std::nullopt;
  // All parts must read the same sources. One that is no movement reads itself.
  auto isPlain = [](const std::optional<Movement> &part) { return !part; };
  const auto *plain = llvm::find_if(inner, isPlain);
  SmallVector<Value, 2> sources = plain == inner.end()
                                      ? inner.front()->sources
                                      : SmallVector<Value, 2>{outer.sources[plain - inner.begin()]};
  SmallVector<IndexMap> parts;
  for (auto [source, part] : llvm::zip_equal(outer.sources, inner)) {
    if (part ? part->sources != sources : source != sources.front())
      return std::nullopt;
    parts.push_back(part ? part->map : Movement::identity(source).map);
  }
  std::optional<IndexMap> map = parts.size() == 1 ? parts.front() : IndexMap::concatenate(parts);
  if (map)
    map = outer.map.after(*map);
  if (!map)
    return std::nullopt;
  return Movement::get(sources, *map);
}

static std::optional<Movement> composeLanes(const Movement &outer, Definitions inner) {
  if (!outer.isSmall())
    return std::nullopt;
  SmallVector<std::optional<Concatenation>> innerSources(inner.size());
  bool composes = false;
  for (auto [part, sources] : llvm::zip_equal(inner, innerSources)) {
    if (part && part->isFixed()) {
      sources.emplace(part->sources);
      composes = true;
    }
  }
  if (!composes)
    return std::nullopt;

  Concatenation outerSources(outer.sources);
  std::vector<Lane> lanes;
  for (int64_t entry : outer.map.tabulate()) {
    Lane &lane = lanes.emplace_back();
    if (entry == IndexMap::poison)
      continue;
    auto [number, index] = outerSources.locate(entry);
    if (!innerSources[number]) {
      lane = {outer.sources[number], index};
    } else if (int64_t read = inner[number]->map.at(index); read != IndexMap::poison) {
      auto [innerNumber, innerIndex] = innerSources[number]->locate(read);
      lane = {inner[number]->sources[innerNumber], innerIndex};
    }
  }
  return Movement::fromLanes(lanes);
}

Movement resolve(Movement movement, MovementLookup lookup) {
  // Only a chain that cannot be composed is deep. Every user may walk it, so the walk is bounded.
  constexpr int maxDepth = 1024;
  for (int depth = 0; depth < maxDepth && !movement.sources.empty(); ++depth) {
    SmallVector<std::optional<Movement>, 2> inner;
    for (Value source : movement.sources)
      inner.push_back(lookup(source));
    std::optional<Movement> composed = composeStrides(movement, inner);
    if (!composed || !composed->isViewable())
      composed = composeLanes(movement, inner);
    if (!composed)
      break;
    movement = std::move(*composed);
  }
  return movement;
}

Movement trace(Value value) { return resolve(Movement::identity(value)); }

Value createView(OpBuilder &builder, Location loc, const Movement &movement, Type type) {
  if (movement.map.isIdentity() && movement.sources.front().getType() == type)
    return movement.sources.front();
  return ViewOp::create(builder, loc, type, movement.sources,
                        IndexMapAttr::get(builder.getContext(), movement.map));
}

Value applyMap(OpBuilder &builder, Value value, const IndexMap &map, ArrayRef<Count> shape) {
  Movement plain{{value}, map};
  Movement composed = resolve(plain);
  return createView(builder, value.getLoc(), composed.sources.empty() ? plain : composed,
                    getVectorOrScalarType(shape, getElementTypeOrSelf(value)));
}

} // namespace pleat::lanes
