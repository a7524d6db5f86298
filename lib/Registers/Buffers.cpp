#include "Registers/Buffers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers {

/// A movement of more sources first lays them end to end.
constexpr size_t kMaxSourcesApart = 16;

Value Buffers::getUniform(Value value) {
  SplatElementsAttr splat;
  if (matchPattern(value, m_Constant(&splat)))
    return b.constant(splat.getElementType(), splat.getSplatValue<Attribute>());
  std::optional<lanes::Movement> movement = lanes::getMovement(value);
  if (movement && movement->sources.size() == 1 && !isa<VectorType>(movement->sources[0].getType()))
    return movement->sources[0];
  return nullptr;
}

FlatBuffer Buffers::getOwn(Value value) {
  FlatBuffer &buffer = buffers[value];
  if (!buffer.memory) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(value);
    buffer = {b.allocate(value.getType())};
  }
  return buffer;
}

FlatBuffer Buffers::hold(Value value) {
  if (auto known = buffers.find(value); known != buffers.end())
    return known->second;
  if (ElementsAttr elements; matchPattern(value, m_Constant(&elements)) && !elements.isSplat())
    return buffers[value] = {b.keepInMemory(value)};
  if (isLarge(value.getType()) && !getUniform(value))
    return getOwn(value);
  FlatBuffer buffer{b.allocate(value.getType())};
  copyTo(value, buffer, 0);
  return buffer;
}

void Buffers::copyTo(Value value, FlatBuffer to, int64_t start) {
  int64_t count = countElements(value.getType());
  Box place = to.shaped(b, count, start);
  if (value.getDefiningOp<ub::PoisonOp>())
    return;
  if (!isLarge(value.getType()))
    return place.write(b, b.reshape(value, vectorOrScalar(count, value.getType())));
  forEachTileOf({value}, count, kTileLanes, [&](ValueRange offsets, ArrayRef<int64_t>, Tile tile) {
    place.moved(b, offsets).write(b, tile(value));
  });
}

void Buffers::publish(Value result) {
  if (isLarge(result.getType()))
    return;
  FlatBuffer buffer = buffers.lookup(result);
  buffers.erase(result);
  result.replaceAllUsesWith(
      b.reshape(buffer.shaped(b, shapeOf(result.getType())).read(b, shapeOf(result.getType())),
                result.getType()));
}

void Buffers::forEachTileOf(ArrayRef<Value> values, ArrayRef<int64_t> shape, int64_t lanes,
                            function_ref<void(ValueRange, ArrayRef<int64_t>, Tile)> visit) {
  DenseMap<Value, Box> places;
  for (Value value : values)
    if (value && isa<VectorType>(value.getType()) && !getUniform(value) && !places.contains(value))
      places[value] = hold(value).shaped(b, shape);
  forEachTile(b, shape, getRowTile(shape, lanes), [&](ValueRange offsets, ArrayRef<int64_t> sizes) {
    visit(offsets, sizes, [&](Value value) -> Value {
      if (!value || !isa<VectorType>(value.getType()))
        return value;
      if (auto place = places.find(value); place != places.end())
        return place->second.moved(b, offsets).read(b, sizes);
      return b.splat(getUniform(value), VectorType::get(sizes, getElementTypeOrSelf(value)));
    });
  });
}

FlatBuffer Buffers::concatenate(ArrayRef<Value> sources, int64_t &count) {
  count = 0;
  for (Value source : sources)
    count += countElements(source.getType());
  if (sources.size() == 1)
    return hold(sources[0]);
  FlatBuffer all{b.allocate(vectorOrScalar(count, sources[0].getType()))};
  int64_t start = 0;
  for (Value source : sources) {
    copyTo(source, all, start);
    start += countElements(source.getType());
  }
  return all;
}

void Buffers::gatherRows(Value result, ArrayRef<Value> sources, ArrayRef<int64_t> rows,
                         int64_t length) {
  int64_t count = 0;
  FlatBuffer all = concatenate(sources, count);
  copyRows(b, target, all, count / length, rows, length, getOwn(result));
}

void Buffers::startFrom(Value base, Value result) {
  FlatBuffer buffer = buffers.lookup(base);
  if (base.hasOneUse() && base.getParentBlock() == result.getParentBlock() && buffer.memory &&
      isa<memref::AllocOp, memref::AllocaOp>(buffer.memory.getDefiningOp()) &&
      !buffers.contains(result) && result.getDefiningOp()->getNumResults() == 1)
    buffers[result] = buffer;
  else
    copyTo(base, getOwn(result), 0);
}

bool Buffers::copyEachSource(Value result, const lanes::Movement &movement) {
  llvm::MapVector<Value, std::array<std::vector<int64_t>, 2>> parts;
  for (auto [to, lane] : llvm::enumerate(movement.getLanes())) {
    if (lane.source) {
      parts[lane.source][0].push_back(lane.index);
      parts[lane.source][1].push_back(static_cast<int64_t>(to));
    }
  }
  // One source may be the background on which the others are laid.
  auto *base = llvm::find_if(parts, [&](auto &part) {
    return part.second[0] == part.second[1] && isLarge(result.getType()) &&
           countElements(part.first.getType()) == countElements(result.getType());
  });
  Value background = base == parts.end() ? Value() : base->first;
  std::vector<std::tuple<Value, IndexMap, IndexMap>> copies;
  for (auto &[source, elements] : parts) {
    if (source == background)
      continue;
    auto &[_, from, to] =
        copies.emplace_back(source, IndexMap::table(elements[0]), IndexMap::table(elements[1]));
    if (!from.isStrided() || !to.isStrided() || !haveCommonDigits(from, to))
      return false;
  }
  if (background)
    startFrom(background, result);
  for (auto &[source, from, to] : copies)
    copyStrided(b, target, hold(source), from, getOwn(result), to);
  return true;
}

void Buffers::expandMovement(Value result, const lanes::Movement &movement) {
  const IndexMap &map = movement.map;
  int64_t count = 0;
  if (movement.sources.empty()) {
    getOwn(result);
  } else if (map.getForm() == IndexMap::Form::Patch) {
    IndexMap place = IndexMap::strided(map.getDigits(), map.getOffset());
    FlatBuffer patch = hold(movement.sources[0]);
    startFrom(movement.sources[1], result);
    copyStrided(b, target, patch, IndexMap::identity(place.getSize()), getOwn(result), place);
  } else if (map.isStrided() && !isLarge(result.getType())) {
    Sizes sizes;
    Sizes strides;
    for (const Digit &digit : map.getDigits()) {
      sizes.push_back(digit.extent.at(1));
      strides.push_back(digit.stride.at(1));
    }
    Box place = concatenate(movement.sources, count).view(b, sizes, strides, map.getOffset().at(1));
    return result.replaceAllUsesWith(b.reshape(place.read(b, sizes), result.getType()));
  } else if (map.isStrided()) {
    if (map.isIdentity() && movement.sources.size() == 1 &&
        countElements(movement.sources[0].getType()) == map.getSize())
      return startFrom(movement.sources[0], result);
    copyStrided(b, target, concatenate(movement.sources, count), map, getOwn(result),
                IndexMap::identity(map.getSize()));
  } else if (movement.sources.size() > kMaxSourcesApart || !copyEachSource(result, movement)) {
    gatherRows(result, movement.sources, map.tabulate(), 1);
  }
  publish(result);
}

} // namespace pleat::registers
