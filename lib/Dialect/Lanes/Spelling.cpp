// Chooses the op that prints a movement. The choice depends on nothing but the map and the types.

#include "Dialect/Lanes/Lanes.h"
#include "Dialect/Lanes/Movement.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::lanes {
namespace {

/// Each `as` method builds one kind of op, or returns null if that cannot express the movement.
class Speller {
public:
  Speller(OpBuilder &builder, Location loc, const Movement &movement, Type type)
      : builder(builder), loc(loc), movement(movement), type(type), first(movement.sources.front()),
        from(getShape(first.getType())), to(getShape(type)) {
    if (movement.sources.size() == 1)
      axes = Axes::match(movement.map, from, to);
  }

  Value spell() {
    for (auto attempt :
         {&Speller::asReshape, &Speller::asExtract, &Speller::asBroadcast, &Speller::asTranspose,
          &Speller::asSlice, &Speller::asDeinterleave, &Speller::asFromElements, &Speller::asInsert,
          &Speller::asInterleave, &Speller::asShuffle})
      if (Value value = (this->*attempt)())
        return value;
    return createView(builder, loc, movement, type);
  }

private:
  Value asReshape();
  Value asExtract();
  Value asBroadcast();
  Value asTranspose();
  Value asSlice();
  Value asDeinterleave();
  Value asFromElements();
  Value asInsert();
  Value asInsertInto(Value value, Value dest);
  Value asInterleave();
  Value asShuffle();

  /// Whether result dimension `dim` walks the whole of source dimension `source`.
  bool keeps(size_t dim, size_t source) const {
    return to[dim] == from[source] && (to[dim] == 1 || std::cmp_equal(axes->from[dim], source));
  }

  OpBuilder &builder;
  Location loc;
  const Movement &movement;
  Type type;
  Value first;
  Shape from;
  Shape to;
  std::optional<Axes> axes;
};

} // namespace

/// The unit dimensions that `with` has beyond `without`, if they differ in nothing else.
static std::optional<SmallVector<int64_t>> findUnitDims(ArrayRef<Count> with,
                                                        ArrayRef<Count> without) {
  SmallVector<int64_t> dims;
  for (auto [dim, size] : llvm::enumerate(with)) {
    if (!without.empty() && size == without.front())
      without = without.drop_front();
    else if (size == 1)
      dims.push_back(static_cast<int64_t>(dim));
    else
      return std::nullopt;
  }
  if (!without.empty())
    return std::nullopt;
  return dims;
}

Value Speller::asReshape() {
  if (movement.sources.size() != 1 || movement != Movement::identity(first))
    return {};
  if (first.getType() == type)
    return first;
  if (!isa<VectorType>(first.getType()) || !isa<VectorType>(type))
    return {};
  if (std::optional<SmallVector<int64_t>> dims = findUnitDims(to, from))
    return UnsqueezeOp::create(builder, loc, type, first, *dims);
  if (std::optional<SmallVector<int64_t>> dims = findUnitDims(from, to))
    return SqueezeOp::create(builder, loc, type, first, *dims);
  auto [collapse, expand] = getFinestGroups(from, to);
  if (collapse.size() == from.size())
    return ExpandShapeOp::create(builder, loc, type, first, getGroupsAttr(builder, expand));
  if (expand.size() == to.size())
    return CollapseShapeOp::create(builder, loc, type, first, getGroupsAttr(builder, collapse));
  return ShapeCastOp::create(builder, loc, type, first, getGroupsAttr(builder, collapse),
                             getGroupsAttr(builder, expand));
}

Value Speller::asExtract() {
  bool isZeroD = isa<VectorType>(type) && to.empty();
  if (!axes || !isa<VectorType>(first.getType()) || isZeroD || to.size() > from.size())
    return {};
  size_t depth = from.size() - to.size();
  for (size_t dim = 0; dim < to.size(); ++dim)
    if (!keeps(dim, depth + dim))
      return {};
  return vector::ExtractOp::create(builder, loc, first, ArrayRef(axes->offsets).take_front(depth));
}

Value Speller::asBroadcast() {
  if (!axes || from.size() > to.size())
    return {};
  size_t added = to.size() - from.size();
  for (size_t dim = 0; dim < from.size(); ++dim)
    if (from[dim] != 1 && !keeps(added + dim, dim))
      return {};
  return vector::BroadcastOp::create(builder, loc, type, first);
}

Value Speller::asTranspose() {
  if (!axes || from.size() != to.size() || !movement.invert())
    return {};
  SmallVector<int64_t> order = axes->from;
  const Count *nextUnit = from.begin();
  for (int64_t &dim : order) {
    if (dim != Axes::none)
      continue;
    nextUnit = std::find(nextUnit, std::as_const(from).end(), Count(1));
    dim = nextUnit++ - from.begin();
  }
  return vector::TransposeOp::create(builder, loc, first, order);
}

Value Speller::asSlice() {
  if (!axes || from.size() != to.size())
    return {};
  for (size_t dim = 0; dim < to.size(); ++dim) {
    bool isInPlace = to[dim] == 1 || std::cmp_equal(axes->from[dim], dim);
    if (!isInPlace || (!from[dim].isFixed() && from[dim] != to[dim]))
      return {};
  }
  return vector::ExtractStridedSliceOp::create(builder, loc, first, axes->offsets,
                                               cast<VectorType>(type).getShape(),
                                               SmallVector<int64_t>(to.size(), 1));
}

/// Whether `whole` is `half` with twice the last dimension.
static bool isTwiceAsLong(const Shape &whole, Shape half) {
  if (half.empty())
    return false;
  half.back() = half.back() * 2;
  return whole == half;
}

Value Speller::asDeinterleave() {
  if (movement.sources.size() != 1 || !isTwiceAsLong(from, to))
    return {};
  for (unsigned parity : {0U, 1U})
    if (movement.map == getDeinterleaveMap(countLanes(type), parity))
      return vector::DeinterleaveOp::create(builder, loc, first)->getResult(parity);
  return {};
}

Value Speller::asFromElements() {
  // Rows that repeat a scalar are broadcasts, which `from_elements` would hide.
  bool repeats = movement.map.getSize() != std::ssize(movement.sources);
  if (!movement.isSmall() || movement.map.hasPoison() || (to.size() > 1 && repeats) ||
      llvm::any_of(ValueRange(movement.sources).getTypes(), llvm::IsaPred<VectorType>))
    return {};
  SmallVector<Value> elements;
  for (const Lane &lane : movement.getLanes())
    elements.push_back(lane.source);
  return vector::FromElementsOp::create(builder, loc, type, elements);
}

Value Speller::asInsertInto(Value value, Value dest) {
  Shape part = getShape(value.getType());
  bool isZeroD = isa<VectorType>(value.getType()) && part.empty();
  if (dest.getType() != type || isZeroD || part.size() > to.size())
    return {};
  std::vector<Lane> lanes = movement.getLanes();
  int64_t start = llvm::find(lanes, Lane{value, 0}) - lanes.begin();
  if (start == std::ssize(lanes))
    return {};
  SmallVector<int64_t> offsets =
      delinearize(start, computeStrides(cast<VectorType>(type).getShape()));
  size_t depth = to.size() - part.size();
  for (size_t dim = 0; dim < part.size(); ++dim)
    if (!(part[dim] + offsets[depth + dim]).isAtMost(to[depth + dim]))
      return {};
  IndexMap map = IndexMap::insertion(getBox(to, offsets, part), countLanes(type));
  if (Movement::get({value, dest}, map) != movement)
    return {};
  if (ArrayRef(to).drop_front(depth) == ArrayRef(part))
    return vector::InsertOp::create(builder, loc, value, dest, ArrayRef(offsets).take_front(depth));
  return vector::InsertStridedSliceOp::create(builder, loc, value, dest, offsets,
                                              SmallVector<int64_t>(part.size(), 1));
}

Value Speller::asInsert() {
  if (movement.sources.size() != 2 || !movement.isSmall())
    return {};
  if (Value value = asInsertInto(first, movement.sources.back()))
    return value;
  return asInsertInto(movement.sources.back(), first);
}

Value Speller::asInterleave() {
  Value last = movement.sources.back();
  if (movement.sources.size() > 2 || first.getType() != last.getType() || !isTwiceAsLong(to, from))
    return {};
  Count lanes = getLaneCount(from);
  if (movement.map !=
      (first == last ? IndexMap::strided({{lanes, 1}, {2, 0}}) : getInterleaveMap(lanes)))
    return {};
  return vector::InterleaveOp::create(builder, loc, first, last);
}

Value Speller::asShuffle() {
  // Upstream lowers a shuffle of unequal types lane by lane, and its folders crash on 0-d ones.
  Value last = movement.sources.back();
  if (movement.sources.size() > 2 || !movement.isSmall() || first.getType() != last.getType() ||
      from.empty() || to.empty() || ArrayRef(from).drop_front() != ArrayRef(to).drop_front())
    return {};
  int64_t rowLanes = getLaneCount(ArrayRef(to).drop_front()).getCoefficient();
  SmallVector<int64_t> mask;
  for (int64_t row = 0; row < to.front().getCoefficient(); ++row) {
    int64_t lane = movement.map.at(row * rowLanes);
    mask.push_back(lane == IndexMap::poison ? vector::ShuffleOp::kPoisonIndex : lane / rowLanes);
  }
  if (getShuffleMap(mask, rowLanes) != movement.map)
    return {};
  return vector::ShuffleOp::create(builder, loc, first, last, mask);
}

Value spell(OpBuilder &builder, Location loc, const Movement &movement, Type type) {
  if (movement.sources.empty())
    return ub::PoisonOp::create(builder, loc, type);
  return Speller(builder, loc, movement, type).spell();
}

} // namespace pleat::lanes
