// The ops of `array`, each as its description reads.

#include "Reference/Machine.h"

#include "pleat/Dialect/Array/Array.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <complex>
#include <numbers>

using namespace mlir;

namespace pleat::reference {
namespace {

using array::Combiner;

/// Visits the first point of each row along `axis`, unless the rows are empty.
void forEachRowStart(Sizes sizes, size_t axis, function_ref<void(Point)> visit) {
  Point starts(sizes);
  starts[axis] = std::min<int64_t>(starts[axis], 1);
  forEachPoint(starts, [&](Sizes start) { visit(Point(start)); });
}

int64_t locateInRow(const View &view, Point point, size_t axis, int64_t place) {
  point[axis] = place;
  return view.locate(point);
}

/// Stops unless `tensor` has `sizes`, but where its type says 1.
View viewBroadcast(Machine &m, Value tensor, Sizes sizes) {
  View view = m.view(tensor);
  for (auto [dim, stated] : llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    if (stated == 1)
      view.sizes[dim] = sizes[dim], view.strides[dim] = 0;
  requireSameSizes(view.sizes, sizes);
  return view;
}

Cell changeFormat(Machine &m, const Cell &cell, Type from, Type to) {
  return from == to ? cell : m.scalar("arith.truncf", 1, from, to)(cell);
}

/// Empty for those that are no single op.
StringRef opOf(Combiner combiner, Type type, bool isUnsigned) {
  constexpr StringLiteral kOps[][4] = {
      {"", "", "", ""},
      {"arith.addf", "arith.ori", "arith.addi", "arith.addi"},
      {"arith.mulf", "arith.andi", "arith.muli", "arith.muli"},
      {"arith.maximumf", "arith.ori", "arith.maxui", "arith.maxsi"},
      {"arith.minimumf", "arith.andi", "arith.minui", "arith.minsi"},
      {"", "", "", ""}};
  int kind = !type.isInteger() ? 0 : type.isInteger(1) ? 1 : isUnsigned ? 2 : 3;
  return kOps[static_cast<size_t>(combiner)][kind];
}

//===--- Sorting ---===//

/// NaN is greater than any number.
std::weak_ordering compareKeys(const Format &format, const Cell &a, const Cell &b,
                               bool isUnsigned) {
  if (!format.isFloat()) {
    APInt x = format.toBits(a), y = format.toBits(b);
    return isUnsigned || format.width == 1 ? x.getZExtValue() <=> y.getZExtValue()
                                           : x.getSExtValue() <=> y.getSExtValue();
  }
  double x = format.toDouble(a), y = format.toDouble(b);
  return std::isnan(x) || std::isnan(y) ? std::isnan(x) <=> std::isnan(y) : (x > y) <=> (x < y);
}

struct Ordering {
  /// For each key, whether it is unsigned.
  SmallVector<bool> keys;
  bool isDescending;
};

/// Sorts one row of each input into the outputs, whose last takes the positions.
void sortRow(Machine &m, const Ordering &ordering, ArrayRef<View> inputs, ArrayRef<View> outputs,
             const Point &start, size_t axis) {
  auto read = [&](size_t input, int64_t place) {
    return m.read(inputs[input], locateInRow(inputs[input], start, axis, place));
  };
  auto order = llvm::to_vector(llvm::seq(inputs.front().sizes[axis]));
  std::vector<std::vector<Cell>> keys(ordering.keys.size());
  SmallVector<double> errors(keys.size());
  for (auto [number, row, error] : llvm::enumerate(keys, errors)) {
    for (int64_t place : order) {
      const Cell &key = row.emplace_back(read(number, place));
      if (!key.isKnown())
        m.observe(key);
      error = std::max(error, key.error > kOpenBits ? key.error : 0);
    }
  }
  llvm::sort(order, [&](int64_t a, int64_t b) {
    for (auto [row, input, isUnsigned] : llvm::zip(keys, inputs, ordering.keys))
      if (auto outcome = compareKeys(*input.format, row[a], row[b], isUnsigned); outcome != 0)
        return (outcome < 0) != ordering.isDescending;
    return a < b;
  });

  // Keys with errors may change places with their neighbours, which moves no value further.
  const Format &format = *inputs.front().format;
  auto maySwapWithNext = [&](int64_t rank) {
    if (rank < 0 || rank + 1 >= std::ssize(order) || *llvm::max_element(errors) == 0)
      return false;
    return !format.isFloat() ||
           !(std::abs(format.toDouble(keys[0][order[rank]]) -
                      format.toDouble(keys[0][order[rank + 1]])) > 2 * errors[0]);
  };
  for (int64_t rank : llvm::seq(outputs.front().sizes[axis])) {
    for (auto [number, output] : llvm::enumerate(outputs)) {
      Cell cell = number < inputs.size() ? read(number, order[rank]) : Cell::of(order[rank]);
      if (maySwapWithNext(rank - 1) || maySwapWithNext(rank))
        cell.error = number == 0 ? std::max(errors[0], kOpenBits) : kUnbounded;
      output.set(locateInRow(output, start, axis, rank), cell.settled());
    }
  }
}

/// The results have the first `count` elements of each row, or all.
void runSort(Machine &m, Operation *op, ValueRange operands, size_t axis, const Ordering &ordering,
             std::optional<int64_t> count = std::nullopt) {
  SmallVector<View> inputs, outputs;
  for (Value operand : operands)
    requireSameSizes(inputs.emplace_back(m.view(operand)).sizes, m.view(operands[0]).sizes);
  Point sizes = inputs.front().sizes;
  if (count && (*count < 0 || *count > sizes[axis]))
    undefined("asks for " + Twine(*count) + " of " + Twine(sizes[axis]) + " elements");
  sizes[axis] = count.value_or(sizes[axis]);
  for (Value result : op->getResults())
    outputs.push_back(m.allocate(getElementTypeOrSelf(result), sizes));
  forEachRowStart(sizes, axis,
                  [&](const Point &start) { sortRow(m, ordering, inputs, outputs, start, axis); });
  m.define(op->getResults(), Datums(outputs.begin(), outputs.end()));
}

//===--- Scatters and scans ---===//

void runScatter(Machine &m, array::ScatterOp op) {
  View updates = m.view(op.getUpdates());
  auto indices = llvm::map_to_vector<2>(
      op.getIndices(), [&](Value index) { return viewBroadcast(m, index, updates.sizes); });
  View target = m.writable(op.getTarget());
  Type type = op.getType().getElementType();
  StringRef name = opOf(op.getCombiner(), type, op.getIsUnsigned());
  Scalar combine = name.empty() ? Scalar() : m.scalar(name, 2, type);
  forEachPoint(updates.sizes, [&](Sizes point) {
    Point place;
    for (int64_t dim : op.getAlong())
      place.push_back(dim == array::kNoDimension ? 0 : point[dim]);
    for (auto [axis, index] : llvm::zip_equal(op.getIndexed(), indices))
      if (llvm::AddOverflow(place[axis], m.index(m.read(index, index.locate(point)), *index.format),
                            place[axis]))
        place[axis] = INT64_MAX;
    if (op.getDrop() && !target.contains(place))
      return;
    int64_t at = target.locate(place);
    Cell update = m.read(updates, updates.locate(point)).settled();
    target.set(at, name.empty() ? update : combine(m.read(target, at).settled(), update).settled());
  });
  m.define(op.getResult(), target);
}

Cell logAddExp(Machine &m, Type type, const Cell &a, const Cell &b) {
  if (!a.isKnown() || !b.isKnown())
    return a.isKnown() ? b : a;
  const Format &format = m.format(type);
  long double x = format.toReal(a), y = format.toReal(b);
  long double sum = x == y ? x + std::numbers::ln2_v<long double>
                           : (x > y ? x : y) + std::log1p(std::exp(-std::abs(x - y)));
  Cell result = format.round(sum);
  double spread = std::max(a.error, b.error);
  if (!std::isfinite(sum))
    return result.error = spread == kUnbounded ? spread : std::isnan(sum) ? kOpenBits : 0, result;
  // The two functions give at most 1, and neither has a slope above 1.
  double own = format.unit * (4 * m.options.mathUlps + 2 + 2 * static_cast<double>(std::abs(sum)));
  return withError(format, result, spread + own);
}

void runScan(Machine &m, array::ScanOp op) {
  View input = m.view(op.getInput());
  size_t axis = op.getAxis();
  Type type = getElementTypeOrSelf(op.getInput()), working = array::getWorkingType(type);
  const Format &format = m.format(working);
  View output = m.allocate(type, input.sizes);
  View positions = m.allocate(IntegerType::get(op.getContext(), 64), input.sizes);
  StringRef name = opOf(op.getCombiner(), working, op.getIsUnsigned());
  Scalar combine = name.empty() ? Scalar() : m.scalar(name, 2, working);
  Cell identity = identityOf(name.empty() ? "arith.maximumf" : name, format);
  if (name == "arith.addf" && !op.getExclusive())
    identity = negateFloat(format, identity);
  int64_t length = input.sizes[axis];
  forEachRowStart(input.sizes, axis, [&](const Point &start) {
    Cell total = identity, where;
    for (int64_t step : llvm::seq(length)) {
      int64_t place = op.getReverse() ? length - 1 - step : step;
      int64_t at = locateInRow(input, start, axis, place);
      Cell next = changeFormat(m, m.read(input, at), type, working), before = total;
      total = name.empty() ? logAddExp(m, working, before, next) : combine(before, next);
      output.set(at, changeFormat(m, op.getExclusive() ? before : total, working, type).settled());
      if (!op.getPositions())
        continue;
      // NaN compares equal to itself here, and an extreme that has met one is NaN.
      if (total.isKnown() && compareKeys(format, next, total, op.getIsUnsigned()) == 0)
        where = {.bits = Cell::of(place).bits, .error = where.error};
      if (next.error > kOpenBits)
        where.error = kUnbounded;
      positions.set(at, total.isKnown() ? where : total);
    }
  });
  m.define(op.getResult(), output);
  if (op.getPositions())
    m.define(op.getPositions(), positions);
}

//===--- Attention ---===//

class Attention {
public:
  Attention(Machine &m, array::AttentionOp op)
      : m(m), op(op), type(getElementTypeOrSelf(op.getQuery())),
        working(array::getWorkingType(type)), format(m.format(working)),
        add(m.scalar("arith.addf", 2, working)), multiply(m.scalar("arith.mulf", 2, working)),
        divide(m.scalar("arith.divf", 2, working)), query(m.view(op.getQuery())),
        row(query.sizes.size() - 2), column(row + 1) {}

  void run() {
    Point keys = query.sizes, scores = keys, sizes = keys;
    keys[row] = scores[column] = m.view(op.getKey()).sizes[row];
    if (row > 0) {
      int64_t heads = query.sizes[row - 1];
      int64_t shared = keys[row - 1] = m.view(op.getKey()).sizes[row - 1];
      group = heads / std::max<int64_t>(shared, 1);
      if (shared * group != heads)
        undefined("cannot share " + Twine(shared) + " heads of keys among " + Twine(heads));
    }
    Point values = keys;
    values[column] = sizes[column] = m.view(op.getValue()).sizes[column];
    key = viewBroadcast(m, op.getKey(), keys);
    value = viewBroadcast(m, op.getValue(), values);
    requireSameSizes(Sizes(m.view(op.getKey()).sizes).take_back(2), Sizes(keys).take_back(2));
    requireSameSizes(Sizes(m.view(op.getValue()).sizes).take_back(2), Sizes(values).take_back(2));
    if (op.getMask())
      mask = viewBroadcast(m, op.getMask(), scores);
    View output = m.allocate(type, sizes);
    forEachRowStart(sizes, column, [&](const Point &start) { attend(start, output); });
    m.define(op.getResult(), output);
  }

private:
  Cell number(double real) const { return format.round(real); }

  Cell read(const View &view, const Point &start, int64_t place) {
    Cell cell = m.read(view, locateInRow(view, start, column, place));
    return changeFormat(m, cell, view.format->type, working).settled();
  }

  /// The start of the row of keys or values with this `number`, for the query at `start`.
  Point partnerOf(Point start, int64_t number) const {
    start[row] = number;
    if (row > 0)
      start[row - 1] /= group;
    return start;
  }

  Cell score(const Point &start, int64_t number) {
    Cell hidden = this->number(-kUnbounded), sum = this->number(0);
    int64_t behind = start[row] + (op.getLast() ? key.sizes[row] - query.sizes[row] : 0) - number;
    if (op.getCausal() &&
        (behind < 0 || std::cmp_greater_equal(behind, op.getWindow().value_or(INT64_MAX))))
      return hidden;
    bool isAdded = mask.storage && mask.format->isFloat();
    if (mask.storage && !isAdded &&
        !m.truth(m.read(mask, locateInRow(mask, start, column, number))))
      return hidden;
    int64_t depth = query.sizes[column];
    for (int64_t place : llvm::seq(depth))
      sum =
          add(sum, multiply(read(query, start, place), read(key, partnerOf(start, number), place)));
    Cell root = m.scalar("math.sqrt", 1,
                         working)(this->number(static_cast<double>(std::max<int64_t>(depth, 1))));
    std::optional<APFloat> scale = op.getScale(), cap = op.getSoftcap();
    sum = multiply(sum, scale ? format.round(*scale) : divide(this->number(1), root));
    if (cap)
      sum = multiply(format.round(*cap),
                     m.scalar("math.tanh", 1, working)(divide(sum, format.round(*cap))));
    return (isAdded ? add(sum, read(mask, start, number)) : sum).settled();
  }

  void attend(const Point &start, const View &output) {
    Scalar maximum = m.scalar("arith.maxnumf", 2, working), exp = m.scalar("math.exp", 1, working);
    Scalar subtract = m.scalar("arith.subf", 2, working);
    std::vector<Cell> weights;
    Cell peak = number(-format.greatest), total = number(0);
    for (int64_t each : llvm::seq(key.sizes[row]))
      peak = maximum(peak, weights.emplace_back(score(start, each)));
    for (Cell &weight : weights)
      total = add(total, weight = exp(subtract(weight, peak)));
    for (int64_t place : llvm::seq(output.sizes[column])) {
      Cell sum = number(0);
      for (auto [each, weight] : llvm::enumerate(weights))
        sum = add(sum, multiply(weight,
                                read(value, partnerOf(start, static_cast<int64_t>(each)), place)));
      bool seesNone = total.isKnown() && format.toDouble(total) == 0;
      output.set(locateInRow(output, start, column, place),
                 changeFormat(m, seesNone ? number(0) : divide(sum, total), working, type));
    }
  }

  Machine &m;
  array::AttentionOp op;
  Type type, working;
  const Format &format;
  Scalar add, multiply, divide;
  View query, key, value, mask;
  size_t row, column;
  /// How many heads of queries share one of keys.
  int64_t group = 1;
};

//===--- The rest ---===//

using Signal = std::vector<std::complex<long double>>;

/// Sums the transforms of the interleaved parts that the least factor of the length gives.
Signal transformSignal(const Signal &x, long double sign) {
  size_t length = x.size(), parts = 2;
  if (length <= 1)
    return x;
  while (length % parts != 0)
    ++parts;
  Signal roots, y(length);
  for (size_t k : llvm::seq(length))
    roots.push_back(std::polar(1.0L, sign * 2 * std::numbers::pi_v<long double> * k / length));
  for (size_t part : llvm::seq(parts)) {
    Signal own;
    for (size_t j = part; j < length; j += parts)
      own.push_back(x[j]);
    own = transformSignal(own, sign);
    for (size_t k : llvm::seq(length))
      y[k] += own[k % own.size()] * roots[part * k % length];
  }
  return y;
}

void runFft(Machine &m, array::FftOp op) {
  View re = m.view(op.getReal()), im = m.view(op.getImag());
  requireSameSizes(im.sizes, re.sizes);
  const Format &format = *re.format;
  View outputs[] = {m.allocate(format.type, re.sizes), m.allocate(format.type, re.sizes)};
  size_t axis = op.getAxis();
  int64_t length = re.sizes[axis];
  forEachRowStart(re.sizes, axis, [&](const Point &start) {
    Signal x;
    long double energy = 0;
    double spread = 0;
    std::optional<Cell> unknown;
    for (int64_t place : llvm::seq(length)) {
      int64_t at = locateInRow(re, start, axis, place);
      Cell a = m.read(re, at), b = m.read(im, at);
      if (!a.isKnown() || !b.isKnown())
        unknown = a.isKnown() ? b : a;
      energy += std::norm(unknown ? 0 : x.emplace_back(format.toReal(a), format.toReal(b)));
      spread += a.error + b.error;
    }
    // Each level of a fast transform errs by a few roundings of the norm of the result.
    auto norm = static_cast<double>(std::sqrt(energy * length));
    double error =
        spread + 8 * std::log2(4.0 * length) * (format.unit * norm + length * format.least);
    Signal y = unknown ? Signal(length) : transformSignal(x, op.getInverse() ? 1 : -1);
    for (auto [place, each] : llvm::enumerate(y))
      for (auto [output, part] : llvm::zip_equal(outputs, std::array{each.real(), each.imag()}))
        output.set(locateInRow(output, start, axis, static_cast<int64_t>(place)),
                   unknown.value_or(withError(format, format.round(part), error)));
  });
  m.define(op->getResults(), {outputs[0], outputs[1]});
}

std::array<uint32_t, 2> threefry(std::array<uint32_t, 2> key, std::array<uint32_t, 2> x) {
  constexpr int kTurns[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  std::array<uint32_t, 3> schedule{key[0], key[1], 0x1BD11BDA ^ key[0] ^ key[1]};
  for (uint32_t group = 0;; ++group) {
    x[0] += schedule[group % 3];
    x[1] += schedule[(group + 1) % 3] + group;
    if (group == 5)
      return x;
    for (int turn : kTurns[group % 2]) {
      x[0] += x[1];
      x[1] = std::rotl(x[1], turn) ^ x[0];
    }
  }
}

void runThreefry(Machine &m, array::ThreefryOp op) {
  Point sizes = m.view(op.getCounter0()).sizes;
  auto inputs = llvm::map_to_vector<4>(op->getOperands(), [&](Value each) { return m.view(each); });
  for (const View &input : inputs)
    if (!input.sizes.empty())
      requireSameSizes(input.sizes, sizes);
  Type word = getElementTypeOrSelf(op.getBits0());
  View outputs[] = {m.allocate(word, sizes), m.allocate(word, sizes)};
  for (int64_t at : llvm::seq(countOf(sizes))) {
    auto x = llvm::map_to_vector<4>(inputs, [&](const View &input) {
      Cell cell = m.read(input, input.sizes.empty() ? 0 : at);
      return m.observe(cell), static_cast<uint32_t>(cell.bits);
    });
    for (auto [output, bits] : llvm::zip_equal(outputs, threefry({x[0], x[1]}, {x[2], x[3]})))
      output.set(at, {.bits = bits});
  }
  m.define(op->getResults(), {outputs[0], outputs[1]});
}

void runNonzero(Machine &m, array::NonzeroOp op) {
  View mask = m.view(op.getMask());
  int64_t count = 0;
  std::vector<int64_t> indices;
  forEachPoint(mask.sizes, [&](Sizes point) {
    if (!m.truth(m.read(mask, mask.locate(point))))
      return;
    ++count;
    llvm::append_range(indices, point);
  });
  View places = m.allocate(op.getType().getElementType(), {count, std::ssize(mask.sizes)});
  for (auto [at, index] : llvm::enumerate(indices))
    places.set(static_cast<int64_t>(at), Cell::of(index));
  m.define(op.getResult(), places);
}

} // namespace

void addArrayRules(Rules &rules) {
  using namespace array;
  rules.add<SortOp>([](Machine &m, SortOp op) {
    Ordering ordering{SmallVector<bool>(op.getKeys()), op.getDescending()};
    for (int64_t key : op.getUnsignedKeys())
      ordering.keys[key] = true;
    runSort(m, op, op.getInputs(), op.getAxis(), ordering);
  });
  rules.add<TopKOp>([](Machine &m, TopKOp op) {
    runSort(m, op, op.getInput(), op.getAxis(), {{op.getIsUnsigned()}, !op.getSmallest()},
            m.index(op.getK()));
  });
  rules.add<ScatterOp>([](Machine &m, ScatterOp op) { runScatter(m, op); });
  rules.add<ScanOp>([](Machine &m, ScanOp op) { runScan(m, op); });
  rules.add<AttentionOp>([](Machine &m, AttentionOp op) { Attention(m, op).run(); });
  rules.add<FftOp>([](Machine &m, FftOp op) { runFft(m, op); });
  rules.add<ThreefryOp>([](Machine &m, ThreefryOp op) { runThreefry(m, op); });
  rules.add<NonzeroOp>([](Machine &m, NonzeroOp op) { runNonzero(m, op); });
}

} // namespace pleat::reference
