// A length whose prime factors are small is transformed in Stockham's passes, one for each factor.
// They need no reordering, and with several rows side by side, each works on whole vectors with one
// twiddle for all lanes. Any other length becomes a convolution of such a length, after Bluestein.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numbers>

using namespace mlir;

namespace pleat::array {
namespace {

constexpr int64_t kRadices[] = {4, 2, 3, 5, 7, 11, 13};
/// A dynamic length needs code for each radix that it may have, and so has only the first few.
constexpr size_t kDynamicRadices = 4;
constexpr size_t kBinaryRadices = 2;
constexpr int64_t kMaxLengthBits = 30;
/// A twiddle is the product of two roots, of which one is among the first so many.
constexpr int64_t kFineRoots = 32;
constexpr int64_t kCyclesToTransform = 8;

/// Of scalars, vectors or tensors.
struct Complex {
  Value re, im;

  static Complex of(ValueRange parts) { return {parts[0], parts[1]}; }
  Values parts() const { return {re, im}; }
  /// The inverse transform is the forward one, between two of these.
  Complex swapped() const { return {im, re}; }
};

class Transformer {
public:
  Transformer(Routine &b, Type element) : b(b), element(element), lanes(b.lanesOf(element)) {}

  /// Transforms each row of a matrix.
  Complex transform(Complex rows) {
    Value length = b.sizesOf(rows.re)[1];
    ArrayRef<int64_t> radices = kRadices;
    Factors factors =
        factorize(length, isConstant(length) ? radices : radices.take_front(kDynamicRadices));
    Variable re(b, rows.re), im(b, rows.im);
    auto give = [&](Complex result) {
      re = b.castTo(result.re, rows.re.getType());
      im = b.castTo(result.im, rows.im.getType());
    };
    b.when(
        b.is(factors.rest, IntTest::ule, 1), [&] { give(runPasses(rows, factors)); },
        [&] { give(convolve(rows)); });
    return {re, im};
  }

  Complex map(ValueRange sizes, ArrayRef<Operand> inputs, function_ref<Complex(ValueRange)> formula,
              Type type = {}) {
    type = type ? type : element;
    return Complex::of(
        b.map(sizes, {type, type}, inputs, [&](ValueRange x) { return formula(x).parts(); }));
  }

private:
  struct Factors {
    /// Each radix, and how often it divides the length.
    SmallVector<std::pair<int64_t, Value>> counts;
    Value rest;
  };

  //===--- Arithmetic ---===//

  Complex plus(Complex x, Complex y) { return {b.add(x.re, y.re), b.add(x.im, y.im)}; }
  Complex minus(Complex x, Complex y) { return {b.subtract(x.re, y.re), b.subtract(x.im, y.im)}; }
  /// x + i y, and x - i y.
  Complex plusTurned(Complex x, Complex y) { return {b.subtract(x.re, y.im), b.add(x.im, y.re)}; }
  Complex minusTurned(Complex x, Complex y) { return {b.add(x.re, y.im), b.subtract(x.im, y.re)}; }
  Complex scale(Complex x, Value by) { return {b.multiply(x.re, by), b.multiply(x.im, by)}; }
  Complex times(Complex x, Complex y) {
    Complex first = scale(x, y.re);
    return plusTurned(first, scale(x, y.im));
  }
  Complex narrow(Complex x) { return {convertTo(b, x.re, element), convertTo(b, x.im, element)}; }
  Complex choose(Value test, Complex x, Complex y) {
    return {b.select(test, x.re, y.re), b.select(test, x.im, y.im)};
  }

  /// exp(-2 pi i k / n) in `f64`. Whole quarter turns are taken off exactly.
  Complex rootOfUnity(Value k, Value n) {
    Type real = b.getF64Type();
    auto number = [&](double value) { return b.real(real, value); };
    Value quarters = b.multiply(b.toReal(k, real), number(4)), whole = b.toReal(n, real);
    Value turns = math::RoundEvenOp::create(b, b.make<arith::DivFOp>(quarters, whole));
    Value rest = b.make<arith::DivFOp>(b.subtract(quarters, b.multiply(turns, whole)), whole);
    Value angle = b.multiply(rest, number(-std::numbers::pi / 2));
    Complex root{math::CosOp::create(b, angle), math::SinOp::create(b, angle)};
    Value count = b.make<arith::FPToSIOp>(b.getI32Type(), turns);
    auto has = [&](int64_t bit) { return b.is(b.with<arith::AndIOp>(count, bit), IntTest::ne, 0); };
    root = choose(has(1), {root.im, b.make<arith::NegFOp>(root.re)}, root);
    return scale(root, b.select(has(2), number(-1), number(1)));
  }

  /// At least the first `length` powers of its root of unity.
  Complex makeTwiddles(Value length) {
    Value period = b.most(length, b.index(1));
    auto makeRoots = [&](Value count, int64_t step) {
      auto root = [&](ValueRange) { return rootOfUnity(b.times(b.position(0), step), period); };
      return map(count, {}, root, b.getF64Type());
    };
    Value coarseCount = b.with<arith::CeilDivUIOp>(length, kFineRoots);
    Complex coarse = makeRoots(coarseCount, kFineRoots), fine = makeRoots(b.index(kFineRoots), 1);
    Complex table =
        map({coarseCount, b.index(kFineRoots)}, {coarse.re, coarse.im, {fine.re, 1}, {fine.im, 1}},
            [&](ValueRange x) { return narrow(times({x[0], x[1]}, {x[2], x[3]})); });
    return {b.join(table.re, 0, 2), b.join(table.im, 0, 2)};
  }

  /// The transform of a few numbers.
  SmallVector<Complex> butterfly(ArrayRef<Complex> x) {
    if (x.size() == 2)
      return {plus(x[0], x[1]), minus(x[0], x[1])};
    if (x.size() == 4) {
      SmallVector<Complex> even = butterfly({x[0], x[2]}), odd = butterfly({x[1], x[3]});
      return {plus(even[0], odd[0]), minusTurned(even[1], odd[1]), minus(even[0], odd[0]),
              plusTurned(even[1], odd[1])};
    }
    // With an odd count, mirrored numbers share their cosines and sines.
    size_t count = x.size(), half = count / 2;
    SmallVector<Complex> sums, differences, y(count, x[0]);
    for (size_t j = 1; j <= half; ++j) {
      sums.push_back(plus(x[j], x[count - j]));
      differences.push_back(minus(x[j], x[count - j]));
      y[0] = plus(y[0], sums.back());
    }
    for (size_t k = 1; k <= half; ++k) {
      Complex even = x[0], odd;
      for (size_t j = 1; j <= half; ++j) {
        long double angle = 2 * std::numbers::pi_v<long double> * (j * k % count) / count;
        auto number = [&](long double value) {
          return b.real(x[0].re.getType(), static_cast<double>(value));
        };
        even = plus(even, scale(sums[j - 1], number(std::cos(angle))));
        Complex term = scale(differences[j - 1], number(std::sin(angle)));
        odd = j == 1 ? term : plus(odd, term);
      }
      y[k] = minusTurned(even, odd);
      y[count - k] = plusTurned(even, odd);
    }
    return y;
  }

  //===--- Lengths ---===//

  Factors factorize(Value length, ArrayRef<int64_t> radices) {
    Factors factors;
    Variable rest(b, length);
    for (int64_t radix : radices) {
      Variable count(b, b.index(0));
      auto divide = [&](Value) {
        Value divides = b.both(b.is(b.with<arith::RemUIOp>(rest, radix), IntTest::eq, 0),
                               b.is(rest, IntTest::ne, 0));
        rest = b.select(divides, b.with<arith::DivUIOp>(rest, radix), rest);
        count = b.select(divides, b.plus(count, 1), count);
      };
      repeat(kMaxLengthBits + 1, isConstant(length), divide);
      factors.counts.emplace_back(radix, count);
    }
    factors.rest = rest;
    return factors;
  }

  /// Steps on constants fold away, where a loop would not.
  void repeat(int64_t times, bool isKnown, Routine::Body step) {
    if (!isKnown)
      return b.loop(b.index(times), step);
    while (times-- > 0)
      step({});
  }

  /// A length with small factors, in which a convolution of `length` numbers does not wrap round.
  Value findPaddedLength(Value length) {
    Value least = b.plus(b.times(length, 2), -1);
    if (std::optional<int64_t> known = getConstantIntValue(least)) {
      int64_t best = std::numeric_limits<int64_t>::max();
      for (int64_t odd : {1, 3, 5, 9, 15, 25})
        best = std::min(best, odd << llvm::Log2_64_Ceil(llvm::divideCeil(*known, odd)));
      return b.index(best);
    }
    Variable power(b, b.index(1));
    b.loop(b.index(kMaxLengthBits + 1), [&](Value) {
      power = b.select(b.is(power, IntTest::slt, least), b.times(power, 2), power);
    });
    return power;
  }

  //===--- Passes ---===//

  /// A few rows side by side: element j of row r lies at `j * width + r`. The scratch memory has
  /// four planes, for the real and the imaginary parts before and after a pass.
  struct Block {
    Variable &scratch;
    Value length, width, pitch;
  };

  Complex runPasses(Complex rows, const Factors &factors) {
    Values sizes = b.sizesOf(rows.re);
    Value count = sizes[0], length = sizes[1], widest = b.least(count, b.index(lanes));
    Complex twiddles = makeTwiddles(length);
    // The room after a plane takes a vector's spare lanes, and keeps planes in other cache sets.
    Value pitch = b.plus(b.times(length, widest), 5 * lanes);
    std::optional<int64_t> known = getConstantIntValue(count);
    bool areAlike = known && (*known <= lanes || *known % lanes == 0);
    Variable re(b, b.empty(sizes, element)), im(b, b.empty(sizes, element));
    Value cycles = b.times(b.product(sizes), kCyclesToTransform);
    b.share({count, cycles, 0, lanes}, {&re, &im}, [&](Value firstRow, Value ownRows) {
      Variable scratch(b, b.empty(b.times(pitch, 4), element));
      b.loop(b.index(0), ownRows, lanes, [&](Value own) {
        Block block{scratch, length, areAlike ? widest : b.least(b.minus(ownRows, own), widest),
                    pitch};
        gather(block, b.index(0), rows.re, b.plus(firstRow, own));
        gather(block, pitch, rows.im, b.plus(firstRow, own));
        Variable source(b, b.index(0)), done(b, b.index(1));
        for (auto [radix, passes] : factors.counts) {
          b.loop(passes, [&](Value) {
            Value target = b.minus(b.times(pitch, 2), source);
            pass(block, radix, twiddles, done, source, target);
            source = target;
            done = b.times(done, radix);
          });
        }
        spread(block, source, re, own);
        spread(block, b.plus(source, pitch), im, own);
      });
    });
    return {re, im};
  }

  /// `done` is the product of the earlier radices. Runs that are shorter than a vector are stored
  /// in ascending order, so that each overwrites the spare lanes of the one before.
  void pass(Block &block, int64_t radix, Complex twiddles, Value done, Value source, Value target) {
    Value run = b.times(done, block.width), part = b.with<arith::DivUIOp>(block.length, radix);
    Value apart = b.times(part, block.width), lastLanes = b.most(b.plus(run, -lanes), b.index(0));
    b.loop(b.make<arith::DivUIOp>(part, done), [&](Value number) {
      SmallVector<Complex> turns;
      for (int64_t k = 1; k < radix; ++k) {
        Value at = b.times(b.times(number, done), k);
        turns.push_back(
            {b.splat(b.load(twiddles.re, at), lanes), b.splat(b.load(twiddles.im, at), lanes)});
      }
      Value from = b.plus(source, b.times(number, run));
      Value to = b.plus(target, b.times(b.times(number, run), radix));
      b.loop(b.index(0), run, lanes, [&](Value first) {
        first = b.least(first, lastLanes);
        SmallVector<Complex> x;
        for (int64_t j : llvm::seq(radix)) {
          Value at = b.plus(b.plus(from, first), b.times(apart, j));
          x.push_back({b.load(block.scratch, at, lanes),
                       b.load(block.scratch, b.plus(at, block.pitch), lanes)});
        }
        for (auto [k, y] : llvm::enumerate(butterfly(x))) {
          Value at = b.plus(b.plus(to, first), b.times(run, static_cast<int64_t>(k)));
          Complex turned = k == 0 ? y : times(y, turns[k - 1]);
          b.store(turned.re, block.scratch, at);
          b.store(turned.im, block.scratch, b.plus(at, block.pitch));
        }
      });
    });
  }

  Values transposeSquare(Values vectors) {
    auto type = VectorType::get({lanes, lanes}, element);
    Value square = b.real(type, 0);
    for (auto [number, each] : llvm::enumerate(vectors))
      square = vector::InsertOp::create(b, each, square, static_cast<int64_t>(number));
    square = vector::TransposeOp::create(b, square, ArrayRef<int64_t>{1, 0});
    for (auto [number, each] : llvm::enumerate(vectors))
      each = vector::ExtractOp::create(b, square, static_cast<int64_t>(number));
    return vectors;
  }

  /// Reads or writes some lanes: in a row from a column on, or in a column from a row on.
  using Reader = function_ref<Value(Value, Value, int64_t)>;
  using Writer = function_ref<void(Value, Value, Value)>;

  /// Moves a block between its rows and a plane, in whole squares where it can.
  void transpose(Block &block, bool readsRows, Reader read, Writer write) {
    Value zero = b.index(0);
    Value squares =
        b.select(b.is(block.width, IntTest::eq, lanes), b.roundDown(block.length, lanes), zero);
    b.loop(zero, squares, lanes, [&](Value column) {
      auto placeOf = [&](int64_t number, bool isRow) {
        return isRow ? std::pair(b.index(number), column) : std::pair(zero, b.plus(column, number));
      };
      Values vectors = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t number) {
        auto [row, at] = placeOf(number, readsRows);
        return read(row, at, lanes);
      });
      for (auto [number, each] : llvm::enumerate(transposeSquare(vectors))) {
        auto [row, at] = placeOf(static_cast<int64_t>(number), !readsRows);
        write(each, row, at);
      }
    });
    b.when(
        b.is(block.width, IntTest::eq, 1),
        [&] {
          b.loopInVectors(zero, block.length, lanes,
                          [&](Value at, int64_t width) { write(read(zero, at, width), zero, at); });
        },
        [&] {
          b.loop(block.width, [&](Value row) {
            b.loop(squares, block.length, 1, [&](Value at) { write(read(row, at, 1), row, at); });
          });
        });
  }

  Value placeIn(Block &block, Value plane, Value row, Value column) {
    return b.plus(b.plus(plane, row), b.times(column, block.width));
  }

  void gather(Block &block, Value plane, Value rows, Value firstRow) {
    transpose(
        block, /*readsRows=*/true,
        [&](Value row, Value at, int64_t width) {
          return b.load(rows, {b.plus(firstRow, row), at}, width);
        },
        [&](Value numbers, Value row, Value at) {
          b.store(numbers, block.scratch, placeIn(block, plane, row, at));
        });
  }

  void spread(Block &block, Value plane, Variable &rows, Value firstRow) {
    transpose(
        block, /*readsRows=*/false,
        [&](Value row, Value at, int64_t width) {
          return b.load(block.scratch, placeIn(block, plane, row, at), width);
        },
        [&](Value numbers, Value row, Value at) {
          b.store(numbers, rows, {b.plus(firstRow, row), at});
        });
  }

  //===--- Bluestein's convolution ---===//

  /// With c[j] = exp(-pi i j^2 / n), the transform is c times the convolution of c x with conj(c).
  Complex convolve(Complex rows) {
    Values sizes = b.sizesOf(rows.re);
    Value count = sizes[0], length = sizes[1], padded = findPaddedLength(length);
    Value zero = b.index(0), one = b.index(1), period = b.times(length, 2);
    Complex chirp = map(length, {}, [&](ValueRange) {
      Value j = b.castInteger(b.position(0), b.getI64Type());
      Value k = b.make<arith::RemUIOp>(b.times(j, j), b.castInteger(period, b.getI64Type()));
      return narrow(rootOfUnity(k, period));
    });
    auto timesChirp = [&](Complex matrix) {
      return map(sizes, {matrix.re, matrix.im, {chirp.re, 1}, {chirp.im, 1}},
                 [&](ValueRange x) { return times({x[0], x[1]}, {x[2], x[3]}); });
    };
    // The filter, which also undoes the scale of the two transforms, goes along as one more row.
    Complex filter = map({one, padded}, {}, [&](ValueRange) {
      Value j = b.least(b.position(1), b.minus(padded, b.position(1)));
      Value at = b.least(j, b.plus(length, -1)), nothing = b.real(element, 0);
      Complex tap{b.load(chirp.re, at), b.make<arith::NegFOp>(b.load(chirp.im, at))};
      Value share = b.make<arith::DivFOp>(b.real(element, 1), b.toReal(padded, element));
      return choose(b.is(j, IntTest::slt, length), scale(tap, share), {nothing, nothing});
    });
    b.trust(filter.re);
    auto stack = [&](Value signals, Value last) {
      Value zeros = b.filled({b.plus(count, 1), padded}, b.real(element, 0));
      return b.paste(last, b.paste(signals, zeros, 0, zero), 0, count);
    };
    Complex signals = timesChirp(rows);
    ArrayRef<int64_t> radices = kRadices;
    Factors factors = factorize(
        padded, radices.take_front(isConstant(padded) ? kDynamicRadices : kBinaryRadices));
    Complex all = runPasses({stack(signals.re, filter.re), stack(signals.im, filter.im)}, factors);
    auto response = [&](Value part) {
      return Operand(b.slice(part, 0, count, one), {Operand::kFirst, 1});
    };
    Complex filtered = map({count, padded},
                           {b.slice(all.re, 0, zero, count), b.slice(all.im, 0, zero, count),
                            response(all.re), response(all.im)},
                           [&](ValueRange x) { return times({x[0], x[1]}, {x[2], x[3]}); });
    Complex back = runPasses(filtered.swapped(), factors).swapped();
    return timesChirp({b.slice(back.re, 1, zero, length), b.slice(back.im, 1, zero, length)});
  }

  Routine &b;
  Type element;
  int64_t lanes;
};

} // namespace

Values lower(Routine &b, FftOp op) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Values sizes = b.sizesOf(op.getReal()), moved = withLast(sizes, axis);
  int64_t rank = std::ssize(sizes);
  b.requireSizes(op.getImag(), sizes);
  b.require(b.is(sizes[axis], IntTest::ule, int64_t{1} << kMaxLengthBits),
            "has more than 2^30 elements in a row");
  Transformer transformer(b, getElementTypeOrSelf(op.getReal()));
  auto rearrange = [&](Complex x, ValueRange to, ArrayRef<int64_t> loops) {
    return transformer.map(to, {{x.re, loops}, {x.im, loops}}, Complex::of);
  };
  auto orient = [&](Complex x) { return op.getInverse() ? x.swapped() : x; };

  Complex x = orient({op.getReal(), b.castTo(op.getImag(), op.getReal().getType())});
  if (axis + 1 < rank)
    x = rearrange(x, moved, loopsEndingIn(axis, rank));
  Complex y = transformer.transform({b.joinRows(x.re), b.joinRows(x.im)});
  ValueRange leading = ValueRange(moved).drop_back();
  y = {b.splitRows(y.re, leading), b.splitRows(y.im, leading)};
  // Which method a dynamic length takes hides the sizes of its results.
  if (axis + 1 < rank || !op.getReal().getType().hasStaticShape())
    y = rearrange(y, sizes, withLast(firstLoops(rank), axis));
  return orient(y).parts();
}

} // namespace pleat::array
