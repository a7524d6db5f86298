// Rewrites `lanes` ops with upstream's. Upstream holds a vector as a list of rows, so a general
// view is built from whole rows: by a 2-D transpose, or else by a network of two-row shuffles.

#include "Dialect/Lanes/Transforms.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pleat::lanes {

static Value createReshape(OpBuilder &builder, Location loc, Value source, Type type) {
  if (source.getType() == type)
    return source;
  Shape from = getShape(source.getType());
  Shape to = getShape(type);
  if (!from.empty() && to.size() < from.size() &&
      ArrayRef(from).take_back(to.size()) == ArrayRef(to)) {
    source = vector::ExtractOp::create(builder, loc, source,
                                       SmallVector<int64_t>(from.size() - to.size()));
    return createReshape(builder, loc, source, type);
  }
  if (!isa<VectorType>(type))
    return vector::ExtractOp::create(builder, loc, source);
  if (from.size() <= to.size() && ArrayRef(to).take_back(from.size()) == ArrayRef(from))
    return vector::BroadcastOp::create(builder, loc, type, source);
  return vector::ShapeCastOp::create(builder, loc, type, source);
}

/// Lays sources of one type end to end.
static Value stack(OpBuilder &builder, Location loc, ValueRange sources) {
  if (sources.size() == 1)
    return sources.front();
  Shape shape = getShape(sources.front().getType());
  Type element = getElementTypeOrSelf(sources.front());
  Type part = getVectorOrScalarType(shape, element);
  shape.insert(shape.begin(), std::ssize(sources));
  Value stacked = ub::PoisonOp::create(builder, loc, getVectorType(shape, element));
  for (auto [index, source] : llvm::enumerate(sources))
    stacked = vector::InsertOp::create(builder, loc, createReshape(builder, loc, source, part),
                                       stacked, static_cast<int64_t>(index));
  return stacked;
}

/// Builds a view with a fixed number of ops, whatever its size.
static Value createFactored(OpBuilder &builder, ViewOp view, const Factoring &factoring) {
  Location loc = view.getLoc();
  Type element = getElementTypeOrSelf(view.getType());
  const Axes &axes = factoring.axes;
  Value value = createReshape(builder, loc, stack(builder, loc, view.getSources()),
                              getVectorOrScalarType(factoring.source, element));

  Shape sliced(factoring.source.size(), Count(1));
  Shape unbroadcast(factoring.result.size(), Count(1));
  SmallVector<int64_t> kept;
  for (auto [dim, from] : llvm::enumerate(axes.from)) {
    if (from == Axes::none)
      continue;
    sliced[from] = unbroadcast[dim] = factoring.result[dim];
    kept.push_back(from);
  }
  // A scalable dimension cannot be sliced. It goes to the front, where it can be indexed.
  SmallVector<int64_t> sliceOffsets = axes.offsets;
  SmallVector<int64_t> order;
  SmallVector<int64_t> position;
  for (auto [dim, size] : llvm::enumerate(factoring.source)) {
    if (llvm::is_contained(kept, dim))
      continue;
    order.push_back(static_cast<int64_t>(dim));
    position.push_back(size.isFixed() ? 0 : std::exchange(sliceOffsets[dim], 0));
    sliced[dim] = size.isFixed() ? 1 : size;
  }
  llvm::append_range(order, kept);

  if (sliced != factoring.source)
    value = vector::ExtractStridedSliceOp::create(builder, loc, value, sliceOffsets,
                                                  getVectorType(sliced, element).getShape(),
                                                  SmallVector<int64_t>(sliced.size(), 1));
  if (!llvm::is_sorted(order))
    value = vector::TransposeOp::create(builder, loc, value, order);
  if (!position.empty())
    value = vector::ExtractOp::create(builder, loc, value, position);
  if (unbroadcast != factoring.result) {
    ArrayRef<Count> inner = ArrayRef(unbroadcast).drop_while([](auto &size) { return size == 1; });
    value = vector::BroadcastOp::create(
        builder, loc, getVectorType(factoring.result, element),
        createReshape(builder, loc, value, getVectorOrScalarType(inner, element)));
  }
  return createReshape(builder, loc, value, view.getType());
}

namespace {

/// The lanes that a row should hold. Their sources are rows too, or scalars.
using Row = SmallVector<Lane>;

/// Builds rows that read the same source rows, so that they can share shuffles.
class RowBuilder {
public:
  RowBuilder(OpBuilder &builder, Location loc, Type element)
      : builder(builder), loc(loc), element(element) {}

  SmallVector<Value> build(ArrayRef<Row> rows, ArrayRef<Value> sources) {
    if (Value joined = rows.size() == 1 ? buildJoined(rows.front(), sources) : Value())
      return {joined};
    SmallVector<Value> columns = buildTranspose(rows);
    return columns.empty() ? buildNetwork(rows, sources) : columns;
  }

  /// Gathers the scalars among the lanes of `row` in one more source row.
  void packScalars(Row &row);

private:
  Value buildJoined(const Row &row, ArrayRef<Value> sources);
  SmallVector<Value> buildTranspose(ArrayRef<Row> rows);
  SmallVector<Value> buildNetwork(ArrayRef<Row> rows, ArrayRef<Value> sources);
  void mergeSources(MutableArrayRef<Row> rows, ArrayRef<Value> sources, size_t width);
  Value buildShuffle(const Row &row);

  OpBuilder &builder;
  Location loc;
  Type element;
};

/// Result rows with the same source rows.
struct RowGroup {
  /// They are built in front of the first view that needs one.
  ViewOp first;
  SmallVector<Value> sources;
  SmallVector<Row> rows;
  SmallVector<Value> built;
};

/// Lowers the views of fixed size in one block.
class BlockLowering {
public:
  explicit BlockLowering(MLIRContext *context) : builder(context) {}
  void add(ViewOp view);
  void finish();

private:
  Lane getRowLane(Location loc, const Lane &lane);

  OpBuilder builder;
  DenseMap<std::pair<Value, int64_t>, Value> sourceRows;
  std::vector<RowGroup> groups;
  DenseMap<SmallVector<Value>, size_t> groupNumbers;
  /// For each row of each view, its group and its place there.
  std::vector<std::pair<ViewOp, SmallVector<std::pair<size_t, size_t>>>> views;
};

} // namespace

static int64_t getWidth(Value row) { return cast<VectorType>(row.getType()).getDimSize(0); }

static SmallVector<Value> getSources(const Row &row) {
  SetVector<Value, SmallVector<Value>> sources;
  for (const Lane &lane : row)
    if (lane.source)
      sources.insert(lane.source);
  return sources.takeVector();
}

void RowBuilder::packScalars(Row &row) {
  auto isScalar = [](Value source) { return source && !isa<VectorType>(source.getType()); };
  SmallVector<Value> scalars = llvm::filter_to_vector(getSources(row), isScalar);
  if (scalars.empty())
    return;
  auto type = VectorType::get(std::ssize(row), element);
  SmallVector<Value> elements;
  for (const Lane &lane : row)
    elements.push_back(isScalar(lane.source) ? lane.source : scalars.front());
  Value packed = scalars.size() == 1
                     ? vector::BroadcastOp::create(builder, loc, type, scalars.front()).getResult()
                     : vector::FromElementsOp::create(builder, loc, type, elements).getResult();
  for (auto [index, lane] : llvm::enumerate(row))
    if (isScalar(lane.source))
      lane = {packed, static_cast<int64_t>(index)};
}

/// Builds a row that is as long as all its sources by joining them and shuffling once, which is
/// the form in which LLVM recognises an interleaved store.
Value RowBuilder::buildJoined(const Row &row, ArrayRef<Value> sources) {
  if (sources.size() <= 2 || !llvm::isPowerOf2_64(sources.size()) ||
      !llvm::all_equal(ValueRange(sources).getTypes()) ||
      std::ssize(row) != std::ssize(sources) * getWidth(sources.front()))
    return {};
  SmallVector<Value> parts(sources);
  while (parts.size() > 2) {
    SmallVector<int64_t> all = llvm::to_vector(llvm::seq(2 * getWidth(parts.front())));
    for (size_t pair = 0; pair < parts.size() / 2; ++pair)
      parts[pair] =
          vector::ShuffleOp::create(builder, loc, parts[2 * pair], parts[2 * pair + 1], all);
    parts.truncate(parts.size() / 2);
  }
  SmallVector<int64_t> mask;
  for (const Lane &lane : row) {
    int64_t number = llvm::find(sources, lane.source) - sources.begin();
    mask.push_back(lane.source ? number * getWidth(lane.source) + lane.index
                               : vector::ShuffleOp::kPoisonIndex);
  }
  return vector::ShuffleOp::create(builder, loc, parts.front(), parts.back(), mask);
}

/// Builds `rows` if they are most of the columns of a matrix.
SmallVector<Value> RowBuilder::buildTranspose(ArrayRef<Row> rows) {
  SmallVector<Value> matrix = getSources(rows.front());
  auto isColumn = [&](const Row &row) {
    return llvm::equal(row, llvm::map_range(matrix, [&](Value source) {
                         return Lane{source, row.front().index};
                       }));
  };
  if (matrix.size() <= 2 || !llvm::all_equal(ValueRange(matrix).getTypes()) ||
      2 * std::ssize(rows) <= getWidth(matrix.front()) || !llvm::all_of(rows, isColumn))
    return {};
  Value transposed = vector::TransposeOp::create(builder, loc, stack(builder, loc, matrix),
                                                 ArrayRef<int64_t>{1, 0});
  return llvm::map_to_vector(rows, [&](const Row &row) -> Value {
    return vector::ExtractOp::create(builder, loc, transposed, row.front().index);
  });
}

/// Builds a row that has at most two sources.
Value RowBuilder::buildShuffle(const Row &row) {
  SmallVector<Value> sources = getSources(row);
  auto type = VectorType::get(std::ssize(row), element);
  if (sources.empty())
    return ub::PoisonOp::create(builder, loc, type);
  Value first = sources.front();
  Value last = sources.back();
  // Upstream lowers a shuffle of unequal types lane by lane.
  if (first.getType() != last.getType()) {
    SmallVector<Row> blend{row};
    for (Value source : sources)
      if (source.getType() != type)
        mergeSources(blend, source, row.size());
    return buildShuffle(blend.front());
  }
  SmallVector<int64_t> mask;
  bool isInPlace = first.getType() == type;
  for (const Lane &lane : row) {
    int64_t index = lane.index + (lane.source == first ? 0 : getWidth(first));
    isInPlace = isInPlace && (!lane.source || index == std::ssize(mask));
    mask.push_back(lane.source ? index : vector::ShuffleOp::kPoisonIndex);
  }
  return isInPlace ? first : vector::ShuffleOp::create(builder, loc, first, last, mask);
}

/// Makes each of `rows` take its lanes of `sources` from one new row of `width` lanes. Rows share
/// a new row while it has room, which is what makes a network of n log n shuffles.
void RowBuilder::mergeSources(MutableArrayRef<Row> rows, ArrayRef<Value> sources, size_t width) {
  DenseSet<Value> merged(llvm::from_range, sources);
  auto isMerged = [&](const Lane &lane) { return merged.contains(lane.source); };
  SmallVector<Row> bins;
  SmallVector<std::pair<Lane *, size_t>> moved;
  size_t room = 0;
  for (Row &row : rows) {
    size_t needed = llvm::count_if(row, isMerged);
    if (needed > room) {
      bins.emplace_back(width);
      room = width;
    }
    room -= needed;
    size_t firstFree = 0;
    for (auto [place, lane] : llvm::enumerate(row)) {
      if (!isMerged(lane))
        continue;
      // A lane that is already in its place needs only a blend afterwards.
      Row &bin = bins.back();
      while (bin[firstFree].source)
        ++firstFree;
      size_t slot = row.size() == width && !bin[place].source ? place : firstFree;
      bin[slot] = lane;
      lane.index = static_cast<int64_t>(slot);
      moved.emplace_back(&lane, bins.size() - 1);
    }
  }
  SmallVector<Value> built = buildNetwork(bins, sources);
  for (auto [lane, bin] : moved)
    lane->source = built[bin];
}

SmallVector<Value> RowBuilder::buildNetwork(ArrayRef<Row> rows, ArrayRef<Value> sources) {
  SmallVector<Row> reduced(rows);
  if (sources.size() > 2) {
    size_t half = llvm::PowerOf2Ceil(sources.size()) / 2;
    std::array<ArrayRef<Value>, 2> halves{sources.take_front(half), sources.drop_front(half)};
    // New rows are as long as the sources, unless the lanes that they carry need more or less.
    size_t needed = 0;
    size_t total = 0;
    DenseSet<Value> low(llvm::from_range, halves.front());
    for (const Row &row : rows) {
      size_t lanes = llvm::count_if(row, [](const Lane &lane) { return lane.source; });
      size_t lows =
          llvm::count_if(row, [&](const Lane &lane) { return low.contains(lane.source); });
      needed = std::max({needed, lows, lanes - lows});
      total += row.size();
    }
    size_t width = std::max(needed, std::min<size_t>(total, getWidth(sources.front())));
    for (ArrayRef<Value> part : halves)
      if (part.size() > 1)
        mergeSources(reduced, part, width);
  }
  return llvm::map_to_vector(reduced, [&](const Row &row) { return buildShuffle(row); });
}

/// The shape of the list of rows of a vector, and their length.
static std::pair<ArrayRef<int64_t>, int64_t> splitRows(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.getRank() == 0)
    return {{}, 1};
  return {vector.getShape().drop_back(), vector.getShape().back()};
}

/// `lane` as a lane of a row. A row of one lane is a scalar.
Lane BlockLowering::getRowLane(Location loc, const Lane &lane) {
  auto type = lane.source ? dyn_cast<VectorType>(lane.source.getType()) : VectorType();
  if (!type)
    return lane;
  auto [outer, width] = splitRows(type);
  if (outer.empty() && width > 1)
    return lane;
  Value &row = sourceRows[{lane.source, lane.index / width}];
  if (!row)
    row = vector::ExtractOp::create(
        builder, loc, lane.source,
        delinearize(lane.index / width, computeStrides(width > 1 ? outer : type.getShape())));
  return {row, lane.index % width};
}

void BlockLowering::add(ViewOp view) {
  builder.setInsertionPoint(view);
  RowBuilder rowBuilder(builder, view.getLoc(), getElementTypeOrSelf(view.getType()));
  std::vector<Lane> lanes = Movement{view.getSources(), view.getMap().getValue()}.getLanes();
  int64_t width = splitRows(view.getType()).second;
  auto &places = views.emplace_back(view, SmallVector<std::pair<size_t, size_t>>()).second;
  for (ArrayRef<Lane> rest = lanes; !rest.empty(); rest = rest.drop_front(width)) {
    Row row;
    for (const Lane &lane : rest.take_front(width))
      row.push_back(getRowLane(view.getLoc(), lane));
    rowBuilder.packScalars(row);
    SmallVector<Value> sources = getSources(row);
    auto [number, isNew] = groupNumbers.try_emplace(sources, groups.size());
    if (isNew)
      groups.push_back({view, sources});
    SmallVector<Row> &rows = groups[number->second].rows;
    // Broadcasts repeat a row many times running.
    if (rows.empty() || rows.back() != row)
      rows.push_back(std::move(row));
    places.emplace_back(number->second, rows.size() - 1);
  }
}

void BlockLowering::finish() {
  for (RowGroup &group : groups) {
    builder.setInsertionPoint(group.first);
    RowBuilder rowBuilder(builder, group.first.getLoc(),
                          getElementTypeOrSelf(group.first.getType()));
    group.built = rowBuilder.build(group.rows, group.sources);
  }
  // Views are replaced last, because rows of other views may read them.
  IRMapping replacements;
  for (auto &[view, places] : views) {
    builder.setInsertionPoint(view);
    Location loc = view.getLoc();
    SmallVector<int64_t> strides = computeStrides(splitRows(view.getType()).first);
    Value result = strides.empty() ? Value() : ub::PoisonOp::create(builder, loc, view.getType());
    for (auto [index, place] : llvm::enumerate(places)) {
      Value row = groups[place.first].built[place.second];
      // A row that is itself a view has been replaced by now.
      row = replacements.lookupOrDefault(row);
      result = strides.empty()
                   ? createReshape(builder, loc, row, view.getType())
                   : vector::InsertOp::create(builder, loc, row, result,
                                              delinearize(static_cast<int64_t>(index), strides));
    }
    replacements.map(view.getResult(), result);
    view.replaceAllUsesWith(result);
  }
  for (auto &[view, places] : views)
    view.erase();
}

void lowerToVector(Operation *function) {
  function->walk([](Block *block) {
    OpBuilder builder(block->getParentOp()->getContext());
    SmallVector<ViewOp> listed;
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      builder.setInsertionPoint(&op);
      Value lowered;
      if (isReshape(&op)) {
        lowered = createReshape(builder, op.getLoc(), op.getOperand(0), op.getResult(0).getType());
      } else if (auto view = dyn_cast<ViewOp>(op)) {
        Movement movement{view.getSources(), view.getMap().getValue()};
        Count lanes = countLanes(movement.sources.front().getType()) * std::ssize(movement.sources);
        if (std::optional<Factoring> factoring =
                movement.isSmall() ? std::nullopt : Factoring::find(movement.map, lanes))
          lowered = createFactored(builder, view, *factoring);
        else
          listed.push_back(view);
      }
      if (lowered) {
        op.getResult(0).replaceAllUsesWith(lowered);
        op.erase();
      }
    }
    BlockLowering lowering(builder.getContext());
    for (ViewOp view : listed)
      lowering.add(view);
    lowering.finish();
  });
}

} // namespace pleat::lanes
