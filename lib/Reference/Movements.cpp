// The ops of `vector` and `lanes` that make or move lanes.

#include "Reference/Machine.h"

#include "Layout/IndexMap.h"
#include "pleat/Dialect/Lanes/LanesOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::reference {
namespace {

/// Defines each lane of the result from its number in row-major order.
void defineLanes(Machine &m, Value result, function_ref<Cell(int64_t)> lane) {
  View all = m.allocate(result.getType());
  for (int64_t number = 0; number < all.storage->size; ++number)
    all.storage->set(number, lane(number));
  m.define(result, std::move(all));
}

Point integersOf(ArrayAttr list, size_t count, int64_t rest) {
  Point numbers(count, rest);
  for (auto [number, entry] : llvm::zip(numbers, list))
    number = cast<IntegerAttr>(entry).getInt();
  return numbers;
}

/// The part at the leading indices `position`. Empty if one of them is the index of poison.
template <typename Op>
std::optional<View> partAt(Machine &m, Op op, const View &whole) {
  for (Value index : op.getDynamicPosition())
    if (m.at(index).cell.state == Cell::State::Poison)
      return std::nullopt;
  Point start = m.indices(op.getStaticPosition(), op.getDynamicPosition());
  if (llvm::is_contained(start, Op::kPoisonIndex))
    return std::nullopt;
  Point lengths = whole.sizes;
  std::fill_n(lengths.begin(), start.size(), 1);
  start.resize(lengths.size());
  return whole.slice(start, lengths, Point(start.size(), 1));
}

void defineAsCopy(Machine &m, Value result, const View &source) {
  View copy = m.allocate(result.getType());
  copy.copyFrom(source);
  m.define(result, std::move(copy));
}

void broadcastLanes(Machine &m, vector::BroadcastOp op) {
  View source = m.lanes(op.getSource());
  Point sizes = m.shapeOf(op.getResultVectorType());
  for (auto [size, stride] : llvm::zip_equal(source.sizes, source.strides))
    stride = size == 1 ? 0 : stride;
  source.strides.insert(source.strides.begin(), sizes.size() - source.sizes.size(), 0);
  source.sizes = sizes;
  m.define(op, m.copyOf(source));
}

/// A position in a scalable vector scales if the part does.
template <typename Op>
View scalablePart(Machine &m, Op op, const View &whole, VectorType part) {
  auto start = static_cast<int64_t>(op.getPos()) * (part.isScalable() ? m.vscale : 1);
  return whole.slice(start, m.shapeOf(part), 1);
}

void defineMask(Machine &m, Value result, Sizes bounds) {
  View mask = m.allocate(result.getType());
  int64_t next = 0;
  forEachPoint(mask.sizes, [&](Sizes point) {
    bool isSet =
        point.empty() ? bounds.front() > 0 : std::ranges::equal(point, bounds, std::less());
    mask.set(next++, Cell::of(isSet));
  });
  m.define(result, std::move(mask));
}

/// Counts through the map's digits here, so that the map's own arithmetic is checked too.
int64_t sourceLane(const IndexMap &map, int64_t lane, int64_t vscale) {
  if (!map.isStrided())
    return map.at(lane, vscale);
  int64_t source = map.getOffset().at(vscale);
  for (const Digit &digit : llvm::reverse(map.getDigits())) {
    source += lane % digit.extent.at(vscale) * digit.stride.at(vscale);
    lane /= digit.extent.at(vscale);
  }
  return source;
}

std::vector<Cell> joinLanes(Machine &m, ValueRange sources) {
  std::vector<Cell> cells;
  for (Value source : sources) {
    View part = m.lanes(source);
    for (int64_t lane = 0; lane < part.storage->size; ++lane)
      cells.push_back(part.storage->get(lane));
  }
  return cells;
}

void addLanesRules(Rules &rules) {
  rules.add<vector::ShapeCastOp, lanes::ShapeCastOp, lanes::ExpandShapeOp, lanes::CollapseShapeOp,
            lanes::SqueezeOp, lanes::UnsqueezeOp>([](Machine &m, Operation *op) {
    Value result = op->getResult(0);
    m.define(result,
             m.view(op->getOperand(0)).reshaped(m.shapeOf(cast<VectorType>(result.getType()))));
  });
  rules.add<lanes::ViewOp>([](Machine &m, lanes::ViewOp op) {
    std::vector<Cell> cells = joinLanes(m, op.getSources());
    defineLanes(m, op, [&](int64_t lane) {
      int64_t source = sourceLane(op.getMap().getValue(), lane, m.vscale);
      if (source >= std::ssize(cells))
        undefined("is out of range: it takes lane " + Twine(source) + " of " + Twine(cells.size()));
      return source < 0 ? m.poison() : cells[source];
    });
  });
  rules.ops["registers.relayout"] = [](Machine &m, Operation *op) {
    m.define(op->getResult(0), m.take(op->getOperand(0)));
  };
}

} // namespace

void addMovementRules(Rules &rules) {
  using namespace vector;
  addLanesRules(rules);
  rules.add<VectorScaleOp>([](Machine &m, auto op) { m.define(op, Cell::of(m.vscale)); });
  rules.add<StepOp>([](Machine &m, auto op) { defineLanes(m, op, Cell::of); });
  rules.add<CreateMaskOp>(
      [](Machine &m, auto op) { defineMask(m, op, m.indices(op->getOperands())); });
  rules.add<ConstantMaskOp>([](Machine &m, auto op) {
    Point bounds(op.getMaskDimSizes());
    for (auto [bound, isScalable] : llvm::zip(bounds, op.getVectorType().getScalableDims()))
      bound *= isScalable ? m.vscale : 1;
    defineMask(m, op, bounds);
  });
  rules.add<BroadcastOp>([](Machine &m, auto op) { broadcastLanes(m, op); });
  rules.add<FromElementsOp, tensor::FromElementsOp>([](Machine &m, Operation *op) {
    View all = m.allocate(op->getResult(0).getType());
    for (auto [position, element] : llvm::enumerate(op->getOperands()))
      m.writeElement(all, static_cast<int64_t>(position), m.at(element));
    m.define(op->getResult(0), std::move(all));
  });
  rules.add<ToElementsOp>([](Machine &m, auto op) {
    for (OpResult element : op->getResults())
      m.define(element, m.view(op.getSource()).get(element.getResultNumber()));
  });

  rules.add<ExtractOp>([](Machine &m, auto op) {
    if (std::optional<View> part = partAt(m, op, m.view(op.getSource())))
      defineAsCopy(m, op, *part);
    else
      defineLanes(m, op, [&](int64_t) { return m.poison(); });
  });
  rules.add<InsertOp>([](Machine &m, auto op) {
    View whole = m.writable(op.getDest());
    std::optional<View> part = partAt(m, op, whole);
    if (!part)
      return defineLanes(m, op, [&](int64_t) { return m.poison(); });
    part->copyFrom(m.lanes(op.getValueToStore()));
    m.define(op, whole);
  });
  rules.add<ExtractStridedSliceOp>([](Machine &m, auto op) {
    const View &whole = m.view(op.getSource());
    size_t rank = whole.sizes.size();
    defineAsCopy(m, op,
                 whole.slice(integersOf(op.getOffsets(), rank, 0), m.shapeOf(op.getType()),
                             integersOf(op.getStrides(), rank, 1)));
  });
  rules.add<InsertStridedSliceOp>([](Machine &m, auto op) {
    View whole = m.writable(op.getDest());
    const View &part = m.view(op.getValueToStore());
    size_t rank = whole.sizes.size();
    Point lengths(rank - part.sizes.size(), 1), steps = lengths;
    lengths.append(part.sizes);
    steps.append(integersOf(op.getStrides(), part.sizes.size(), 1));
    whole.slice(integersOf(op.getOffsets(), rank, 0), lengths, steps).copyFrom(part);
    m.define(op, whole);
  });
  rules.add<ScalableExtractOp>([](Machine &m, auto op) {
    defineAsCopy(m, op, scalablePart(m, op, m.view(op.getSource()), op.getResultVectorType()));
  });
  rules.add<ScalableInsertOp>([](Machine &m, auto op) {
    View whole = m.writable(op.getDest());
    scalablePart(m, op, whole, op.getSourceVectorType()).copyFrom(m.view(op.getValueToStore()));
    m.define(op, whole);
  });

  rules.add<TransposeOp>([](Machine &m, auto op) {
    const View &source = m.view(op.getVector());
    View turned = source;
    for (auto [dim, from] : llvm::enumerate(op.getPermutation())) {
      turned.sizes[dim] = source.sizes[from];
      turned.strides[dim] = source.strides[from];
    }
    m.define(op, m.copyOf(turned));
  });
  rules.add<ShuffleOp>([](Machine &m, auto op) {
    std::vector<Cell> cells = joinLanes(m, op->getOperands());
    int64_t row = countOf(op.getResultVectorType().getShape().drop_front());
    defineLanes(m, op, [&](int64_t lane) {
      int64_t source = op.getMask()[lane / row];
      return source < 0 ? m.poison() : cells[source * row + lane % row];
    });
  });
  rules.add<InterleaveOp>([](Machine &m, auto op) {
    defineLanes(m, op,
                [&](int64_t lane) { return m.view(op->getOperand(lane % 2)).get(lane / 2); });
  });
  rules.add<DeinterleaveOp>([](Machine &m, auto op) {
    const View &both = m.view(op.getSource());
    for (OpResult half : op->getResults())
      defineLanes(m, half,
                  [&](int64_t lane) { return both.get(2 * lane + half.getResultNumber()); });
  });
  rules.add<BitCastOp>([](Machine &m, auto op) {
    View result = m.allocate(op.getType());
    reinterpretBits(m.view(op.getSource()), result);
    m.define(op, std::move(result));
  });
}

} // namespace pleat::reference
