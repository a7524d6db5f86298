// A movement is a reshape, a map that keeps dimensions apart, and a reshape. The map only renames
// lines or repeats single lanes, and the last reshape waits for a user that needs it.

#include "Dialect/Lanes/Lanes.h"
#include "Registers/Scalable/Lowering.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::registers::scalable {

Value getElement(VectorBuilder &b, Value value, int64_t number) {
  if (Attribute known = getConstant({value, number}))
    return b.constant(getElementTypeOrSelf(value), known);
  return b.view(Lane{value, number}, getElementTypeOrSelf(value));
}

Value fromElements(VectorBuilder &b, ArrayRef<Value> elements, Type type) {
  return b.view(llvm::map_to_vector(elements, [](Value element) { return Lane{element}; }), type);
}

namespace {

/// Shapes of the source and the result under which a movement keeps dimensions apart.
struct Framing {
  /// The coordinates in the source of the element at `coordinates`.
  Sizes locate(ArrayRef<int64_t> coordinates) const {
    Sizes place(axes.offsets.begin(), axes.offsets.end());
    for (auto [from, coordinate] : llvm::zip_equal(axes.from, coordinates))
      if (from != Axes::none)
        place[from] += coordinate;
    return place;
  }

  VectorType source;
  VectorType result;
  Axes axes;
};

} // namespace

/// The first framing that fits. `ready` is the shape in which the sources cost nothing.
static Framing findFraming(const IndexMap &map, const Shape &ready, const Shape &own, Type type) {
  Shape result = lanes::getShape(type);
  std::vector<std::pair<Shape, Shape>> candidates{{ready, result}};
  if (std::optional<Factoring> factoring = Factoring::find(map, getLaneCount(own)))
    for (const Shape &source : {ready, factoring->source})
      candidates.emplace_back(source, factoring->result);
  candidates.emplace_back(own, result);
  for (const auto &[from, to] : candidates) {
    std::optional<Axes> axes = Axes::match(map, from, to);
    if (!axes)
      continue;
    // A line begins where one of the source does.
    auto beginsLate = [&](auto dim) {
      auto [size, walked] = dim;
      return !size.isFixed() && walked != Axes::none && axes->offsets[walked] != 0;
    };
    Type element = getElementTypeOrSelf(type);
    if (llvm::none_of(llvm::zip_equal(to, axes->from), beginsLate))
      return {lanes::getVectorType(from, element), lanes::getVectorType(to, element), *axes};
  }
  llvm_unreachable("a view has a factoring, and any other op keeps its own dimensions apart");
}

void Lowering::lowerMovement(LineBuilder &b, Value result, const lanes::Movement &movement) {
  Type type = result.getType();
  Value first = movement.sources.front();
  auto sources = std::ssize(movement.sources);
  bool readsLines = hasLines(first.getType());
  auto repeat = [&](Value scalar) {
    if (hasLines(type))
      holdUniform(result, scalar);
    else
      result.replaceAllUsesWith(b.splat(scalar, type));
  };
  if (sources == 1 && readsLines && held.at(first).uniform)
    return repeat(held.at(first).uniform);
  if (readsLines && movement == lanes::Movement::identity(first))
    return hold(result, getCut(first), getLines(first, getCut(first)));

  Shape own = lanes::getShape(first.getType());
  own.insert(own.begin(), sources);
  Cut ready = readsLines ? getCut(first) : Cut();
  Cut stacked{ready.outer * sources, ready.size, ready.inner};
  bool isOwnCut = !readsLines || ready == Cut::of(first.getType());
  Framing framing = findFraming(
      movement.map, isOwnCut ? own : Shape{stacked.outer, Count::term(ready.size, 1), ready.inner},
      own, type);
  Lines lines;
  if (readsLines && sources == 1) {
    lines = getLines(first, Cut::of(framing.source));
  } else if (readsLines) {
    for (Value source : movement.sources)
      lines.append(getLines(source, ready));
    lines = b.recut(lines, stacked, Cut::of(framing.source));
  }
  DenseMap<int64_t, Value> elements;
  auto elementAt = [&](ArrayRef<int64_t> coordinates) {
    Sizes place = framing.locate(coordinates);
    int64_t number = linearize(place, computeStrides(framing.source.getShape()));
    int64_t each = countElements(first.getType());
    Value &element = elements[number];
    if (!element)
      element = readsLines ? b.getLane(lines[getLineAt(framing.source, place)],
                                       b.index(place[getScalableDim(framing.source)]))
                           : getElement(b, movement.sources[number / each], number % each);
    return element;
  };

  if (llvm::all_of(framing.axes.from, [](int64_t from) { return from == Axes::none; }))
    return repeat(elementAt(Sizes(framing.result.getRank())));
  if (!hasLines(type)) {
    SmallVector<int64_t> strides = computeStrides(framing.result.getShape());
    auto all = llvm::map_to_vector(llvm::seq(countElements(type)), [&](int64_t number) {
      return elementAt(delinearize(number, strides));
    });
    return result.replaceAllUsesWith(fromElements(b, all, type));
  }
  Cut cut = Cut::of(framing.result);
  bool repeats = framing.axes.from[getScalableDim(framing.result)] == Axes::none;
  DenseMap<Value, Line> filled;
  Lines moved;
  for (int64_t number = 0; number < cut.countLines(); ++number) {
    Sizes origin = getLineOrigin(framing.result, number);
    if (!repeats) {
      moved.push_back(b.resize(lines[getLineAt(framing.source, framing.locate(origin))], cut.size));
      continue;
    }
    Value element = elementAt(origin);
    Line &line = filled[element];
    if (!line) {
      line = b.fill(element, lineType(cut.size, element.getType()));
      if (line.value.getDefiningOp<vector::BroadcastOp>())
        b.note(line.value, machine.unit.broadcast);
    }
    moved.push_back(line);
  }
  hold(result, cut, moved);
}

/// Whether the fixed dimensions among the first of `type` are at `position`: a constant, or a test
/// at run time. Null for never.
static Value isAt(LineBuilder &b, Type type, ArrayRef<int64_t> coordinates,
                  ArrayRef<OpFoldResult> position) {
  Value all = b.truth(true);
  for (auto [dim, wanted] : llvm::enumerate(position)) {
    std::optional<int64_t> known = getConstantIntValue(wanted);
    if (dim == getScalableDim(type) || known == coordinates[dim])
      continue;
    if (known)
      return nullptr;
    all = b.both(b.is(cast<Value>(wanted), IntTest::eq, b.index(coordinates[dim])), all);
  }
  return all;
}

void Lowering::lowerExtract(LineBuilder &b, vector::ExtractOp op) {
  Type whole = op.getSourceVectorType();
  Type type = op.getType();
  SmallVector<OpFoldResult> position = op.getMixedPosition();
  Lines lines = getLines(op.getSource());
  // Each line of the source, or its one lane, may be a part of the result.
  Lines parts(hasLines(type) ? Cut::of(type).countLines() : countElements(type));
  for (auto [number, line] : llvm::enumerate(lines)) {
    Value isWanted = isAt(b, whole, getLineOrigin(whole, number), position);
    Line &part = parts[number % parts.size()];
    if (isWanted)
      part = part ? b.select(isWanted, line, part) : line;
  }
  for (Line &part : parts)
    part = part ? part : b.undefined(lines[0].type);
  if (hasLines(type))
    return hold(op, parts);
  Value lane = b.valueOf(position[getScalableDim(whole)]);
  op.replaceAllUsesWith(fromElements(
      b, llvm::map_to_vector(parts, [&](Line part) { return b.getLane(part, lane); }), type));
}

void Lowering::lowerInsert(LineBuilder &b, Value result, Value part, Value dest,
                           ArrayRef<OpFoldResult> position) {
  Type type = dest.getType();
  ArrayRef<int64_t> box = shapeOf(part.getType());
  size_t leading = shapeOf(type).size() - box.size();
  Lines lines = getLines(dest);
  Lines given = hasLines(part.getType()) ? getLines(part) : Lines();
  for (auto [number, line] : llvm::enumerate(lines)) {
    Sizes origin = getLineOrigin(type, number);
    Sizes within(ArrayRef(origin).drop_front(leading));
    bool isInside = true;
    for (auto [dim, coordinate] : llvm::enumerate(within)) {
      if (leading + dim < position.size() && leading + dim != getScalableDim(type))
        coordinate -= *getConstantIntValue(position[leading + dim]);
      isInside &= coordinate >= 0 && coordinate < box[dim];
    }
    Value isWanted = isInside ? isAt(b, type, origin, position.take_front(leading)) : nullptr;
    if (!isWanted)
      continue;
    Line changed = !given.empty()
                       ? given[getLineAt(part.getType(), within)]
                       : b.setLane(line, b.valueOf(position[getScalableDim(type)]),
                                   getElement(b, part, linearize(within, computeStrides(box))));
    line = b.select(isWanted, changed, line);
  }
  hold(result, lines);
}

/// Whether LLVM moves `run`, of a fixed size, to or from the start of `line` in one piece.
static bool isLowRegister(const Target &target, Type run, Line line, int64_t at) {
  Type element = line.element();
  return at == 0 && isRegister(target, run) && countElements(run) <= line.size() &&
         LineBuilder::isNative(element) && !element.isInteger(1);
}

void Lowering::lowerExtractRun(LineBuilder &b, Value result, Value whole, int64_t at) {
  auto type = cast<VectorType>(result.getType());
  Line line = getLines(whole)[0];
  int64_t size = type.getDimSize(0);
  if (hasLines(type))
    return hold(result,
                {at < 0 || at > line.size() - size ? b.undefined(type)
                                                   : b.copy(line, at, size, {{}, type}, 0)});
  if (isLowRegister(machine.target, type, line, at))
    return result.replaceAllUsesWith(vector::ScalableExtractOp::create(b, type, line.value, 0));
  auto elements = llvm::map_to_vector(
      llvm::seq(size), [&](int64_t lane) { return b.getLane(line, b.index(at + lane)); });
  result.replaceAllUsesWith(fromElements(b, elements, type));
}

void Lowering::lowerInsertRun(LineBuilder &b, Value result, Value run, Value whole, int64_t at) {
  Line line = getLines(whole)[0];
  int64_t size = countElements(run.getType());
  if (hasLines(run.getType()))
    line = at < 0 || at > line.size() - size ? b.undefined(line.type)
                                             : b.copy(getLines(run)[0], 0, size, line, at);
  else if (isLowRegister(machine.target, run.getType(), line, at))
    line.value = vector::ScalableInsertOp::create(b, run, line.value, 0);
  else
    for (int64_t lane = 0; lane < size; ++lane)
      line = b.setLane(line, b.index(at + lane), getElement(b, run, lane));
  hold(result, {line});
}

} // namespace pleat::registers::scalable
