// Sorts and selections find only where each element goes; formulas before and after do the rest.
//
// Each key becomes an unsigned integer of the same order, and so one or two words of 32 bits. A row
// is sorted by each word in turn, the least significant first, with methods that are stable and
// have no branch on the data.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::array {
namespace {

constexpr int64_t kWordBits = 32;
constexpr int64_t kDigitBits = 8;
constexpr int64_t kDigits = kWordBits / kDigitBits;
constexpr int64_t kBuckets = 1 << kDigitBits;
/// Up to this length, comparing all pairs in vectors is faster than counting digits.
constexpr int64_t kMaxRankedLength = 128;
/// A selection from no more elements than this sorts them all.
constexpr int64_t kMaxUnfilteredLength = 32;
constexpr int64_t kMaxRankedSlots = 64;
constexpr int64_t kBatch = 4;
constexpr int64_t kMaxSortedLength = std::numeric_limits<int32_t>::max();
constexpr int64_t kCyclesToSort = 24;
constexpr int64_t kCyclesToFilter = 1;

struct Key {
  Value tensor;
  bool isUnsigned;
};

Type orderedTypeOf(Type element) {
  return IntegerType::get(element.getContext(),
                          element.getIntOrFloatBitWidth() > kWordBits ? 2 * kWordBits : kWordBits);
}

/// The low bits that `number` does not need are the same for all, so their digits are skipped.
Value toOrdered(Routine &b, Value number, bool isUnsigned, bool isDescending) {
  Type element = number.getType(), type = orderedTypeOf(element);
  unsigned bits = type.getIntOrFloatBitWidth();
  int64_t sign = APInt::getSignMask(bits).getSExtValue();
  if (element.isInteger()) {
    Value key = b.with<arith::ShLIOp>(b.castInteger(number, type, /*isSigned=*/false),
                                      bits - element.getIntOrFloatBitWidth());
    bool isSigned = !isUnsigned && !element.isInteger(1);
    return b.with<arith::XOrIOp>(key, (isSigned ? sign : 0) ^ (isDescending ? -1 : 0));
  }
  auto real = cast<FloatType>(getWorkingType(element));
  int64_t infinity = APFloat::getInf(real.getFloatSemantics()).bitcastToAPInt().getSExtValue();
  int64_t nan = APFloat::getQNaN(real.getFloatSemantics()).bitcastToAPInt().getSExtValue();
  Value raw = b.make<arith::BitcastOp>(type, convertTo(b, number, real));
  Value size = b.with<arith::AndIOp>(raw, ~sign), zero = b.integer(type, 0);
  Value key = b.select(b.is(raw, IntTest::slt, 0), b.minus(zero, size), size);
  key = b.select(b.is(size, IntTest::sgt, infinity), b.integer(type, nan), key);
  return b.with<arith::XOrIOp>(isDescending ? b.minus(zero, key) : key, sign);
}

/// Sorts positions in one row of `keys` at a time.
class RowSorter {
public:
  RowSorter(Routine &b, ArrayRef<Value> keys, Value length)
      : b(b), keys(keys), length(length), word(b.getI32Type()), item(b.getI64Type()),
        lanes(2 * b.lanesOf(word)), items(b, b.empty(b.times(length, 2), item)),
        start(b, b.index(0)), counts(b, b.empty(b.index(kDigits * kBuckets), word)),
        words(b, b.empty(b.index(kMaxRankedLength + lanes), word)),
        ranks(b, b.empty(b.index(kMaxRankedLength + lanes), word)) {}

  /// Makes `position` the one with this `number` among those to be sorted.
  void list(Value number, Value position) {
    b.store(b.castInteger(position, item), items, b.plus(start, number));
  }

  /// Sorts the first `count` positions of the list, or with `isWhole`, of the row.
  void sort(Value row, Value count, bool isWhole) {
    Value isShort = getConstantIntValue(length).value_or(kMaxSortedLength) <= kMaxRankedLength
                        ? b.truth(true)
                        : b.is(count, IntTest::ule, kMaxRankedLength);
    for (Value key : llvm::reverse(keys)) {
      for (int64_t shift = 0; std::cmp_less(shift, tensorTypeOf(key).getElementTypeBitWidth());
           shift += kWordBits) {
        auto fetch = [&](Value number) {
          Value at = isWhole ? number : positionAt(number);
          Value bits = b.castInteger(b.with<arith::ShRUIOp>(b.load(key, {row, at}), shift), word);
          return std::pair(bits, at);
        };
        b.when(isShort, [&] { sortByRanks(count, fetch); }, [&] { sortByDigits(count, fetch); });
        isWhole = false;
      }
    }
  }

  Value positionAt(Value number) {
    return b.toIndex(b.castInteger(b.load(items, b.plus(start, number)), word));
  }

private:
  /// Gives the word to sort by, and the position, of the element with some number in the list.
  using Fetch = function_ref<std::pair<Value, Value>(Value)>;

  Value otherHalf() { return b.minus(length, start); }

  void sortByRanks(Value count, Fetch fetch) {
    b.loop(count, [&](Value number) {
      auto [bits, at] = fetch(number);
      // The comparisons with sign are those that every target has.
      b.store(b.with<arith::XOrIOp>(bits, std::numeric_limits<int32_t>::min()), words, number);
      list(number, at);
    });
    auto type = VectorType::get(lanes, word);
    b.loop(b.index(0), count, lanes, [&](Value first) {
      Value mine = b.load(words, first, lanes), end = b.least(b.plus(first, lanes), count);
      Value lane = b.castInteger(vector::StepOp::create(b, type.clone(b.getIndexType())), word);
      // All elements before the block come first, but for the greater ones.
      Variable rank(b, b.splat(b.castInteger(first, word), lanes));
      auto is = [&](Value number, IntTest test) {
        return b.is(b.splat(b.load(words, number), lanes), test, mine);
      };
      auto minusOneIf = [&](Value holds) { return b.castInteger(holds, word); };
      b.loop(first, [&](Value other) { rank = b.plus(rank, minusOneIf(is(other, IntTest::sgt))); });
      b.loop(first, end, 1, [&](Value other) {
        Value place = b.splat(b.castInteger(b.minus(other, first), word), lanes);
        Value winsTie = b.both(is(other, IntTest::eq), b.is(place, IntTest::slt, lane));
        rank = b.minus(rank, minusOneIf(b.make<arith::OrIOp>(is(other, IntTest::slt), winsTie)));
      });
      b.loop(end, count, 1,
             [&](Value other) { rank = b.minus(rank, minusOneIf(is(other, IntTest::slt))); });
      b.store(rank, ranks, first);
    });
    move(count, [&](Value number, Value) { return b.toIndex(b.load(ranks, number)); });
  }

  /// An item holds its word above its position, so that each pass moves one number.
  void sortByDigits(Value count, Fetch fetch) {
    b.loopInVectors(b.index(0), b.index(kDigits * kBuckets), lanes, [&](Value at, int64_t width) {
      b.store(b.splat(b.integer(word, 0), width), counts, at);
    });
    inBatches(count, [&](ArrayRef<Value> numbers) {
      Values packed = llvm::map_to_vector(numbers, [&](Value number) {
        auto [bits, at] = fetch(number);
        Value high = b.with<arith::ShLIOp>(b.castInteger(bits, item, false), kWordBits);
        return b.make<arith::OrIOp>(high, b.castInteger(at, item));
      });
      for (auto [each, number] : llvm::zip_equal(packed, numbers)) {
        b.store(each, items, b.plus(start, number));
        for (int64_t digit : llvm::seq(kDigits))
          takeNext(bucketOf(each, b.index(digit)));
      }
    });
    b.loop(b.index(kDigits), [&](Value digit) {
      Value sharingFirst = b.load(counts, bucketOf(b.load(items, Value(start)), digit));
      b.when(b.is(b.toIndex(sharingFirst), IntTest::ne, count), [&] {
        Variable earlier(b, b.integer(word, 0));
        Value first = b.times(digit, kBuckets);
        b.loop(first, b.plus(first, kBuckets), 1, [&](Value bucket) {
          Value size = b.load(counts, bucket);
          b.store(earlier, counts, bucket);
          earlier = b.plus(earlier, size);
        });
        move(count, [&](Value, Value moved) { return takeNext(bucketOf(moved, digit)); });
      });
    });
  }

  Value bucketOf(Value of, Value digit) {
    Value shift = b.castInteger(b.plus(b.times(digit, kDigitBits), kWordBits), item);
    Value bits = b.with<arith::AndIOp>(b.make<arith::ShRUIOp>(of, shift), kBuckets - 1);
    return b.plus(b.toIndex(bits), b.times(digit, kBuckets));
  }

  Value takeNext(Value bucket) {
    Value next = b.load(counts, bucket);
    b.store(b.plus(next, 1), counts, bucket);
    return b.toIndex(next);
  }

  /// Moves each item to the other half, at the place that follows from its number and itself.
  void move(Value count, function_ref<Value(Value, Value)> placeOf) {
    Value target = otherHalf();
    inBatches(count, [&](ArrayRef<Value> numbers) {
      Values moved, places;
      for (Value number : numbers)
        moved.push_back(b.load(items, b.plus(start, number)));
      for (auto [number, each] : llvm::zip_equal(numbers, moved))
        places.push_back(placeOf(number, each));
      for (auto [each, place] : llvm::zip_equal(moved, places))
        b.store(each, items, b.plus(target, place));
    });
    start = target;
  }

  /// A CPU that sees a load meet an earlier store makes it wait for the addresses of all those
  /// before it. So a few loads go first, and their stores follow.
  void inBatches(Value count, function_ref<void(ArrayRef<Value>)> body) {
    b.loopInVectors(b.index(0), count, kBatch, [&](Value first, int64_t width) {
      body(llvm::map_to_vector(llvm::seq(width), [&](int64_t n) { return b.plus(first, n); }));
    });
  }

  Routine &b;
  ArrayRef<Value> keys;
  Value length;
  Type word, item;
  int64_t lanes;
  /// The list lies in the half of `items` that begins at `start`.
  Variable items, start;
  Variable counts, words, ranks;
};

/// Finds a few elements of a row among which are its `k` least. The row is dealt into `2 * k`
/// slots; at least `k` elements are no greater than the k-th least of the slots' minima, and for
/// most data few more are.
class Sieve {
public:
  Sieve(Routine &b, Value keys, Value length, Value k)
      : b(b), keys(keys), type(getElementTypeOrSelf(keys)), lanes(2 * b.lanesOf(type)),
        length(length), k(k), slots(b.roundDown(b.plus(b.times(k, 2), lanes), lanes)),
        minima(b, b.empty(slots, type)) {}

  Value paysOff() {
    return b.both(b.is(slots, IntTest::ule, length),
                  b.is(length, IntTest::ugt, kMaxUnfilteredLength));
  }

  Value findBound(Value row) {
    b.loop(b.index(0), slots, lanes,
           [&](Value slot) { b.store(b.load(keys, {row, slot}, lanes), minima, slot); });
    b.loop(b.index(1), b.make<arith::CeilDivUIOp>(length, slots), 1, [&](Value round) {
      Value first = b.times(round, slots);
      Value dealt = b.least(slots, b.roundDown(b.minus(length, first), lanes));
      b.loop(b.index(0), dealt, lanes, [&](Value slot) {
        Value next = b.load(keys, {row, b.plus(first, slot)}, lanes);
        b.store(b.make<arith::MinUIOp>(b.load(minima, slot, lanes), next), minima, slot);
      });
    });
    // The greatest number that fewer than `k` minima are below.
    Variable bound(b, b.integer(type, 0));
    b.when(
        b.is(slots, IntTest::ule, kMaxRankedSlots), [&] { tryEachMinimum(bound); },
        [&] { tryEachBit(bound); });
    return bound;
  }

  /// Lists the elements up to `bound`, in order, and gives their count.
  Value list(Value row, Value bound, RowSorter &sorter) {
    Variable count(b, b.index(0));
    auto listEach = [&](Value begin, Value end, Value limit) {
      b.loop(begin, end, 1, [&](Value at) {
        sorter.list(count, at);
        Value passes = b.is(b.load(keys, {row, at}), IntTest::ule, limit);
        count = b.plus(count, b.castInteger(passes, b.getIndexType(), /*isSigned=*/false));
      });
    };
    // Once `k` are listed, one that equals the bound would come after them all.
    Value strictly = b.minus(b.make<arith::MaxUIOp>(bound, b.integer(type, 1)), b.integer(type, 1));
    Value whole = b.roundDown(length, lanes);
    b.loop(b.index(0), whole, lanes, [&](Value first) {
      Value limit = b.select(b.is(count, IntTest::ult, k), bound, strictly);
      Value passes = b.is(b.load(keys, {row, first}, lanes), IntTest::ule, b.splat(limit, lanes));
      b.when(vector::ReductionOp::create(b, vector::CombiningKind::OR, passes),
             [&] { listEach(first, b.plus(first, lanes), limit); });
    });
    listEach(whole, length, bound);
    return count;
  }

private:
  Value zeros() { return b.integer(VectorType::get(lanes, type), 0); }
  Value countIf(Value count, Value holds) { return b.minus(count, b.castInteger(holds, type)); }

  void tryEachMinimum(Variable &bound) {
    b.loop(b.index(0), slots, lanes, [&](Value first) {
      Value trials = b.load(minima, first, lanes);
      Variable below(b, zeros());
      b.loop(slots, [&](Value slot) {
        below = countIf(below, b.is(b.splat(b.load(minima, slot), lanes), IntTest::ult, trials));
      });
      Value fit = b.is(below, IntTest::slt, b.splat(b.castInteger(k, type), lanes));
      Value best = vector::ReductionOp::create(b, vector::CombiningKind::MAXUI,
                                               b.select(fit, trials, zeros()));
      bound = b.make<arith::MaxUIOp>(Value(bound), best);
    });
  }

  void tryEachBit(Variable &bound) {
    int64_t bits = type.getIntOrFloatBitWidth();
    b.loop(b.index(bits), [&](Value done) {
      Value shift = b.castInteger(b.minus(b.index(bits - 1), done), type);
      Value trial = b.plus(bound, b.make<arith::ShLIOp>(b.integer(type, 1), shift));
      Variable below(b, zeros());
      b.loop(b.index(0), slots, lanes, [&](Value slot) {
        below =
            countIf(below, b.is(b.load(minima, slot, lanes), IntTest::ult, b.splat(trial, lanes)));
      });
      Value all = vector::ReductionOp::create(b, vector::CombiningKind::ADD, Value(below));
      bound = b.select(b.is(b.toIndex(all), IntTest::ult, k), trial, bound);
    });
  }

  Routine &b;
  Value keys;
  Type type;
  int64_t lanes;
  Value length, k, slots;
  Variable minima;
};

/// The positions of the sorted elements, or of the first `k` if that is given, with `axis` last.
Value findOrder(Routine &b, ArrayRef<Key> keys, int64_t axis, bool isDescending, Value k = {}) {
  Values sizes = withLast(b.sizesOf(keys.front().tensor), axis);
  Value length = sizes.back(), wanted = k ? k : length;
  b.require(b.is(length, IntTest::ule, kMaxSortedLength), "has 2^31 or more elements in a row");
  Values ordered = llvm::map_to_vector(keys, [&](Key key) {
    return b.joinRows(
        b.map(sizes, orderedTypeOf(getElementTypeOrSelf(key.tensor)),
              Operand(key.tensor, loopsEndingIn(axis, std::ssize(sizes))),
              [&](ValueRange x) { return toOrdered(b, x[0], key.isUnsigned, isDescending); }));
  });
  ValueRange leading = ValueRange(sizes).drop_back();
  Value rows = b.product(leading);
  Value cycles = b.times(
      rows, b.plus(b.times(wanted, kCyclesToSort), b.times(length, k ? kCyclesToFilter : 0)));
  Variable order(b, b.empty({rows, wanted}, b.getI32Type()));
  b.share({rows, cycles}, &order, [&](Value firstRow, Value ownRows) {
    RowSorter sorter(b, ordered, length);
    std::optional<Sieve> sieve;
    if (k)
      sieve.emplace(b, ordered.front(), length, k);
    b.loop(ownRows, [&](Value own) {
      Value row = b.plus(firstRow, own);
      Variable count(b, length);
      if (sieve)
        b.when(
            sieve->paysOff(), [&] { count = sieve->list(row, sieve->findBound(row), sorter); },
            [&] { b.loop(length, [&](Value at) { sorter.list(at, at); }); });
      sorter.sort(row, count, /*isWhole=*/!sieve);
      b.loop(wanted, [&](Value number) {
        b.store(b.castInteger(sorter.positionAt(number), b.getI32Type()), order, {own, number});
      });
    });
  });
  return b.splitRows(order, leading);
}

/// Each of `inputs` in that order, and then the positions.
Values arrange(Routine &b, ValueRange inputs, Value order, int64_t axis, Value length) {
  Values sizes = b.sizesOf(inputs.front());
  sizes[axis] = length;
  int64_t rank = std::ssize(sizes);
  Operand positions(order, withLast(firstLoops(rank), axis));
  Values results = llvm::map_to_vector(inputs, [&](Value input) {
    return b.trust(b.map(sizes, getElementTypeOrSelf(input), positions, [&](ValueRange x) {
      Values at = llvm::map_to_vector(llvm::seq(rank), [&](int64_t dim) {
        return dim == axis ? b.toIndex(x[0]) : b.position(dim);
      });
      return b.load(input, at);
    }));
  });
  results.push_back(b.map(sizes, b.getI64Type(), positions,
                          [&](ValueRange x) { return b.castInteger(x[0], b.getI64Type()); }));
  return results;
}

} // namespace

Values lower(Routine &b, SortOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Values sizes = b.sizesOf(op.getInputs().front());
  for (Value input : op.getInputs().drop_front())
    b.requireSizes(input, sizes);
  SmallVector<Key> keys;
  for (auto [number, input] : llvm::enumerate(op.getInputs().take_front(op.getKeys())))
    keys.push_back({input, llvm::is_contained(op.getUnsignedKeys(), static_cast<int64_t>(number))});
  Value order = findOrder(b, keys, axis, op.getDescending());
  return arrange(b, op.getInputs(), order, axis, sizes[axis]);
}

Values lower(Routine &b, TopKOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Value length = b.sizesOf(op.getInput())[axis], k = op.getK();
  b.require(b.is(k, IntTest::ule, length), "needs a k from 0 to the size of its axis");
  if (int64_t stated = op.getValues().getType().getDimSize(axis); ShapedType::isStatic(stated)) {
    b.require(b.is(k, IntTest::eq, stated), "has a k that is not the size of its results");
    k = b.index(stated);
  } else if (getConstantIntValue(k).value_or(0) < 0) {
    k = b.index(0);
  }
  Value order = findOrder(b, Key{op.getInput(), op.getIsUnsigned()}, axis, !op.getSmallest(), k);
  return arrange(b, op.getInput(), order, axis, k);
}

} // namespace pleat::array
