// Attention is two products around a softmax, which the scheduler runs a few queries at a time. The
// division comes last, where there are fewer numbers. Queries that share a head of keys have a
// dimension of their own, and so are more rows of the same product.
//
// Many keys go a block at a time, with an online softmax: the sums so far are scaled down whenever
// a block raises the peak of their row. Blocks that are all hidden are skipped.
//
// The last queries of a sequence are mostly just one, which gets code of its own.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::array {
namespace {

/// A block of keys is packed anew for each block of queries, which is whole register tiles.
constexpr int64_t kQueryBlock = 192, kMostKeyBlock = 384, kKeyGrain = 64;
constexpr int64_t kKeyRun = 64;

class Attender {
public:
  Attender(Routine &b, AttentionOp op)
      : b(b), op(op), element(getElementTypeOrSelf(op.getQuery())),
        working(getWorkingType(element)), query(op.getQuery()), mask(op.getMask()),
        headDim(op.getQuery().getType().getRank() - 3) {}

  Value run() {
    groupHeads();
    Value result = op.getLast() && !mask ? attendAsLast() : attendToAll();
    return isGrouped ? b.join(result, headDim, 2) : result;
  }

private:
  /// Some queries and some keys. If keys must be tested, `diagonal` is where the first query stands
  /// among them.
  struct Part {
    Value query, key, value, mask, diagonal;
  };

  /// For each query: the highest score, the sum of the weights, and that of the weighted values.
  struct Sums {
    Value peaks, totals, values;
  };

  bool hasBooleanMask() const { return mask && getElementTypeOrSelf(mask).isInteger(); }
  int64_t rowDim() const { return tensorTypeOf(query).getRank() - 2; }
  int64_t keyDim() const { return headDim + 1; }

  Value countKeys() { return b.sizesOf(op.getKey())[keyDim()]; }
  std::optional<int64_t> window() {
    std::optional<uint64_t> given = op.getWindow();
    return given && *given < INT32_MAX ? std::optional<int64_t>(*given) : std::nullopt;
  }

  /// Where query number `first` stands among all the keys, if that matters.
  Value placeOf(Value first) {
    if (!op.getLast())
      return op.getCausal() ? first : nullptr;
    return b.plus(first, b.minus(countKeys(), b.sizesOf(query)[rowDim()]));
  }

  /// The first key that a query at `place` sees.
  Value firstSeenBy(Value place) {
    return window() ? b.most(b.plus(place, 1 - *window()), b.index(0)) : b.index(0);
  }

  void requireAsManyValues() {
    b.require(b.is(b.sizesOf(op.getValue())[keyDim()], IntTest::eq, countKeys()),
              "has different counts of keys and of values");
  }

  Value attendToAll() { return isWorthBlocks() ? attendInBlocks() : attendAtOnce(); }

  /// One query has too few heads for threads to share, and too little to do for each key to wait
  /// for it. So each whole run of keys gets sums of its own, as a head would, and is fetched during
  /// the run before. The sums are then scaled to one peak, and the keys that are left join them.
  Sums addInRuns(const Part &whole) {
    if (b.options.target.device || b.options.strictFP)
      return add(whole, startSums(whole.query), /*rescales=*/false);
    int64_t runDim = keyDim();
    Value keys = b.sizesOf(whole.key)[runDim], count = b.with<arith::DivUIOp>(keys, kKeyRun);
    Value done = b.times(count, kKeyRun);
    Value rest = b.least(b.make<arith::SubIOp>(keys, done), b.index(kKeyRun));
    auto inRuns = [&](Value all) {
      return b.split(b.slice(all, runDim, b.index(0), done), runDim, {count, b.index(kKeyRun)});
    };
    auto forEachRun = [&](Value one) {
      return Operand(one, without(firstLoops(tensorTypeOf(one).getRank() + 1), runDim));
    };
    Values sizes = b.sizesOf(whole.query);
    sizes.insert(sizes.begin() + runDim, count);
    Part runs{b.map(sizes, element, forEachRun(whole.query), [](ValueRange x) { return x[0]; }),
              inRuns(whole.key), inRuns(whole.value)};
    ++headDim;
    Sums each = add(runs, startSums(runs.query), /*rescales=*/false);
    --headDim;

    Sums sums = startSums(whole.query);
    auto overRuns = [&](Value all, Value one) {
      SmallVector<int64_t> loops = firstLoops(tensorTypeOf(all).getRank() - 1);
      loops.insert(loops.begin() + runDim, tensorTypeOf(one).getRank());
      return Operand(all, loops);
    };
    sums.peaks = b.reduce(sums.peaks, overRuns(each.peaks, sums.peaks),
                          [&](ValueRange x) { return b.make<arith::MaxNumFOp>(x[0], x[1]); });
    Value scales = b.map(
        b.sizesOf(each.peaks), working, {each.peaks, forEachRun(sums.peaks)},
        [&](ValueRange x) -> Value { return math::ExpOp::create(b, b.subtract(x[0], x[1])); });
    for (auto member : {&Sums::totals, &Sums::values})
      sums.*member = b.reduce(
          sums.*member, {overRuns(each.*member, sums.*member), overRuns(scales, sums.*member)},
          [&](ValueRange x) { return b.add(x[2], b.multiply(x[0], x[1])); });
    return add({whole.query, b.slice(whole.key, runDim, done, rest),
                b.slice(whole.value, runDim, done, rest)},
               sums, /*rescales=*/true);
  }

  Value attendAsLast() {
    Values sizes = b.sizesOf(query);
    sizes.back() = b.sizesOf(op.getValue()).back();
    Value blank = b.empty(sizes, element);
    Variable result(b, blank);
    requireAsManyValues();
    b.when(
        b.is(sizes[rowDim()], IntTest::eq, b.index(1)),
        [&] {
          Value first = firstSeenBy(b.plus(countKeys(), -1)), count = b.minus(countKeys(), first);
          Part part{b.slice(query, rowDim(), b.index(0), b.index(1)),
                    b.slice(op.getKey(), keyDim(), first, count),
                    b.slice(op.getValue(), keyDim(), first, count)};
          result = b.castTo(divide(addInRuns(part)), blank.getType());
        },
        [&] { result = b.castTo(attendToAll(), blank.getType()); });
    return result;
  }

  /// How many keys fill half of the second cache, with their values.
  int64_t countCachedKeys() {
    int64_t depth = op.getKey().getType().getShape().back(),
            width = op.getValue().getType().getShape().back();
    if (std::min(depth, width) <= 0)
      return kMostKeyBlock;
    return b.options.target.l2Bytes / 2 / (depth + width) / (working.getIntOrFloatBitWidth() / 8);
  }

  bool isWorthBlocks() {
    int64_t queries = tensorTypeOf(query).getDimSize(rowDim()),
            keys = op.getKey().getType().getDimSize(keyDim());
    auto mayExceed = [](int64_t size, int64_t limit) {
      return ShapedType::isDynamic(size) || size > limit;
    };
    if (b.options.target.device || b.options.strictFP || !mayExceed(queries, 2 * kQueryBlock))
      return false;
    return op.getCausal() ? mayExceed(keys, 2 * kQueryBlock)
                          : keys > 4 * std::max(countCachedKeys(), kMostKeyBlock);
  }

  /// Gives `body` the start and the length of each block.
  void forEachBlock(Value size, int64_t step, function_ref<void(Value, Value)> body) {
    b.loop(b.index(0), size, step, [&](Value start) {
      bool isEven = getConstantIntValue(size).value_or(1) % step == 0;
      body(start,
           isEven ? b.index(step) : b.least(b.make<arith::SubIOp>(size, start), b.index(step)));
    });
  }

  Value sliceMask(Value whole, int64_t dim, Value start, Value count) {
    return whole && tensorTypeOf(mask).getDimSize(dim) != 1 ? b.slice(whole, dim, start, count)
                                                            : whole;
  }

  Value attendInBlocks() {
    Values sizes = b.sizesOf(query);
    Value keys = countKeys(), queries = sizes[rowDim()];
    requireAsManyValues();
    sizes.back() = keys;
    if (mask)
      b.requireSizes(mask, sizes, /*broadcasts=*/true);
    if (!op.getCausal() && !hasBooleanMask())
      return attendToBlocks({query, op.getKey(), op.getValue(), mask}, keys, nullptr);
    sizes.back() = b.sizesOf(op.getValue()).back();
    Variable result(b, b.empty(sizes, element));
    forEachBlock(queries, kQueryBlock, [&](Value first, Value count) {
      Part part{b.slice(query, rowDim(), first, count), op.getKey(), op.getValue(),
                sliceMask(mask, rowDim(), first, count)};
      result = b.paste(attendToBlocks(part, keys, placeOf(first)), result, rowDim(), first);
    });
    return result;
  }

  /// In a causal attention, `diagonal` is the place of the first query. With no window, only the
  /// keys from there on need a test.
  Value attendToBlocks(const Part &whole, Value keys, Value diagonal) {
    Sums start = startSums(whole.query);
    Variable peaks(b, start.peaks), totals(b, start.totals), values(b, start.values);
    auto addBlock = [&](Value first, Value count, bool isTested) {
      Part part{whole.query, b.slice(whole.key, keyDim(), first, count),
                b.slice(whole.value, keyDim(), first, count),
                sliceMask(whole.mask, rowDim() + 1, first, count),
                isTested ? b.minus(diagonal, first) : nullptr};
      auto addPart = [&] {
        Sums next = add(part, {peaks, totals, values}, /*rescales=*/true);
        peaks = next.peaks;
        totals = next.totals;
        values = next.values;
      };
      if (hasBooleanMask())
        b.when(showsAny(part.mask), addPart);
      else
        addPart();
    };
    auto inside = [&](Value place) { return b.most(b.least(keys, place), b.index(0)); };
    Value past = diagonal ? inside(diagonal) : keys;
    Value begin = window() ? b.least(firstSeenBy(diagonal), past) : b.index(0);
    forEachBlock(b.minus(past, begin),
                 std::clamp(countCachedKeys() / kKeyGrain * kKeyGrain, kKeyGrain, kMostKeyBlock),
                 [&](Value first, Value count) {
                   addBlock(b.plus(begin, first), count, window().has_value());
                 });
    if (diagonal)
      addBlock(past, b.least(b.make<arith::SubIOp>(keys, past), rows.back()), /*isTested=*/true);
    return divide({peaks, totals, values});
  }

  Value showsAny(Value booleans) {
    Value none = b.filled({}, arith::ConstantIntOp::create(b, 0, 1));
    return b.load(b.reduce(none, Operand(booleans),
                           [&](ValueRange x) { return b.make<arith::OrIOp>(x[0], x[1]); }),
                  {});
  }

  Value attendAtOnce() {
    return divide(add({query, op.getKey(), op.getValue(), mask, placeOf(b.index(0))},
                      startSums(query),
                      /*rescales=*/false));
  }

  /// The least finite number, so that the weights of a row that is all hidden are 0.
  Value lowestPeaks() {
    APFloat lowest = APFloat::getLargest(cast<FloatType>(working).getFloatSemantics(), true);
    return b.filled(rows, b.real(working, lowest.convertToDouble()));
  }

  Sums startSums(Value queries) {
    rows = b.sizesOf(queries);
    rows.pop_back();
    Value zero = b.real(working, 0);
    return {lowestPeaks(), b.filled(rows, zero),
            b.filled(rowsOf(b.sizesOf(op.getValue()).back()), zero)};
  }

  Sums add(const Part &part, Sums sums, bool rescales) {
    Value depth = b.sizesOf(part.query).back(), keys = b.sizesOf(part.key)[keyDim()];
    // The loops are those of the rows, then the columns of the result, and then the one reduced.
    int64_t column = std::ssize(rows), reduced = column + 1;
    auto addProducts = [&](Value start, Value left, const Operand &right) {
      SmallVector<int64_t> loops = without(firstLoops(reduced + 1), column);
      return b.reduce(start, {{left, loops}, right}, [&](ValueRange x) {
        return b.add(x[2], b.multiply(convertTo(b, x[0], working), convertTo(b, x[1], working)));
      });
    };
    Value scores = adjust(addProducts(b.filled(rowsOf(keys), b.real(working, 0)), part.query,
                                      factor(part.key, column, reduced)),
                          depth, part);
    // A maximum is faster from a start that is known not to be NaN.
    auto higher = [&](ValueRange x) { return b.make<arith::MaxNumFOp>(x[0], x[1]); };
    Value peaks = b.reduce(lowestPeaks(), Operand(scores), higher);
    if (rescales)
      peaks = b.map(rows, working, {peaks, sums.peaks}, higher);
    auto weigh = [&](Value numbers) {
      return b.map(b.sizesOf(numbers), working, {numbers, peaks}, [&](ValueRange x) -> Value {
        return math::ExpOp::create(b, b.subtract(x[0], x[1]));
      });
    };
    Value weights = weigh(scores);
    if (rescales) {
      Value scales = weigh(sums.peaks);
      for (Value *each : {&sums.totals, &sums.values})
        *each = b.map(b.sizesOf(*each), working, {*each, scales},
                      [&](ValueRange x) { return b.multiply(x[0], x[1]); });
    }
    Value totals =
        b.reduce(sums.totals, Operand(weights), [&](ValueRange x) { return b.add(x[0], x[1]); });
    return {peaks, totals, addProducts(sums.values, weights, factor(part.value, reduced, column))};
  }

  Value divide(const Sums &sums) {
    return b.map(b.sizesOf(sums.values), element, {sums.values, sums.totals}, [&](ValueRange x) {
      Value zero = b.real(working, 0), mean = b.make<arith::DivFOp>(x[0], x[1]);
      return convertTo(b, b.select(b.is(x[1], FloatTest::OEQ, zero), zero, mean), element);
    });
  }

  Values rowsOf(Value columns) const {
    Values sizes = rows;
    sizes.push_back(columns);
    return sizes;
  }

  void groupHeads() {
    if (headDim < 0)
      return;
    Value heads = b.sizesOf(query)[headDim], shared = b.sizesOf(op.getKey())[headDim];
    isGrouped =
        !isEqualConstantIntOrValue(heads, shared) && (op.getLast() || !isOneInteger(shared));
    if (!isGrouped)
      return;
    Value group = b.make<arith::DivUIOp>(heads, b.most(shared, b.index(1)));
    b.require(b.is(b.times(shared, group), IntTest::eq, heads),
              "has heads of keys whose count does not divide that of the queries'");
    query = b.split(query, headDim, {shared, group});
    if (mask && tensorTypeOf(mask).getDimSize(headDim) == 1) {
      mask = b.split(mask, headDim, {b.index(1), b.index(1)});
    } else if (mask) {
      b.require(b.is(b.sizesOf(mask)[headDim], IntTest::eq, heads),
                "has a mask whose heads are not those of the queries");
      mask = b.split(mask, headDim, {shared, group});
    }
  }

  /// The loops of the first dimensions of `tensor`, which is broadcast to `sizes`.
  static SmallVector<int64_t> broadcastTo(Value tensor, ValueRange sizes) {
    return llvm::map_to_vector(llvm::seq<int64_t>(std::ssize(sizes)), [&](int64_t dim) {
      bool repeats = tensorTypeOf(tensor).getDimSize(dim) == 1 && !isOneInteger(sizes[dim]);
      return repeats ? Operand::kFirst : dim;
    });
  }

  /// A key or a value, whose last two dimensions follow these loops.
  Operand factor(Value tensor, int64_t rowLoop, int64_t columnLoop) const {
    Operand operand(tensor, broadcastTo(tensor, ValueRange(rows).take_front(headDim + 1)));
    operand.loops.append({rowLoop, columnLoop});
    return operand;
  }

  Value adjust(Value products, Value depth, const Part &part) {
    Value scale;
    if (std::optional<APFloat> given = op.getScale()) {
      scale = b.real(working, given->convertToDouble());
    } else {
      Value root = b.make<math::SqrtOp>(b.toReal(b.most(depth, b.index(1)), working));
      scale = b.make<arith::DivFOp>(b.real(working, 1), root);
    }
    Values sizes = b.sizesOf(products);
    SmallVector<Operand> inputs{products};
    if (mask)
      inputs.emplace_back(part.mask, broadcastTo(part.mask, sizes));
    Value diagonal = part.diagonal ? b.castInteger(part.diagonal, b.getI32Type()) : nullptr;
    return b.map(sizes, working, inputs, [&](ValueRange x) {
      Value score = b.multiply(x[0], scale);
      if (std::optional<APFloat> given = op.getSoftcap()) {
        Value cap = b.real(working, given->convertToDouble());
        score = b.multiply(cap, math::TanhOp::create(b, b.make<arith::DivFOp>(score, cap)));
      }
      Value isSeen;
      if (mask && x[1].getType().isInteger())
        isSeen = x[1];
      else if (mask)
        score = b.add(score, convertTo(b, x[1], working));
      // Places of 32 bits fill as many lanes as the scores do.
      auto place = [&](int64_t loop) { return b.castInteger(b.position(loop), b.getI32Type()); };
      if (int64_t last = std::ssize(rows); diagonal) {
        Value behind = b.minus(b.plus(place(last - 1), diagonal), place(last));
        isSeen = b.both(isSeen, window() ? b.is(behind, IntTest::ult, *window())
                                         : b.is(behind, IntTest::sge, 0));
      }
      Value hidden = b.real(working, -std::numeric_limits<double>::infinity());
      return isSeen ? b.select(isSeen, score, hidden) : score;
    });
  }

  Routine &b;
  AttentionOp op;
  Type element, working;
  Value query, mask;
  /// -1 if there are no heads.
  int64_t headDim;
  bool isGrouped = false;
  /// The sizes of the queries at hand, but for the last.
  Values rows;
};

} // namespace

Values lower(Routine &b, AttentionOp op) { return {Attender(b, op).run()}; }

} // namespace pleat::array
