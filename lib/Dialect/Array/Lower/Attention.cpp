// Attention is two products around a softmax, which the scheduler runs a few queries at a time. The
// division comes last, where there are fewer numbers. Queries that share a head of keys have a
// dimension of their own, and so are more rows of the same product.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::array {
namespace {

/// Each block of a causal attention has code of its own, and packs its keys anew.
constexpr int64_t kMinCausalBlock = 128;
constexpr int64_t kMaxCausalBlocks = 4;
constexpr int64_t kCausalGrain = 16;

class Attender {
public:
  Attender(Routine &b, AttentionOp op)
      : b(b), op(op), element(getElementTypeOrSelf(op.getQuery())),
        working(getWorkingType(element)), query(op.getQuery()), mask(op.getMask()),
        headDim(op.getQuery().getType().getRank() - 3) {}

  Value run() {
    groupHeads();
    int64_t length = tensorTypeOf(query).getShape().drop_back().back();
    int64_t blocks = std::min(length / kMinCausalBlock, kMaxCausalBlocks);
    Value result = op.getCausal() && blocks > 1 && !b.options.target.device
                       ? attendInBlocks(length, blocks)
                       : attend({query, op.getKey(), op.getValue(), mask});
    return isGrouped ? b.join(result, headDim, 2) : result;
  }

private:
  /// Some queries, of which the first has the number `first`, and all that they may see.
  struct Part {
    Value query, key, value, mask;
    int64_t first = 0;
  };

  /// Each block of queries leaves out the keys after its last.
  Value attendInBlocks(int64_t length, int64_t blocks) {
    Values sizes = b.sizesOf(query);
    sizes.back() = b.sizesOf(op.getValue()).back();
    int64_t row = std::ssize(sizes) - 2, keyRow = headDim + 1;
    Value keys = b.sizesOf(op.getKey())[keyRow], result = b.empty(sizes, element);
    b.require(b.is(b.sizesOf(op.getValue())[keyRow], IntTest::eq, keys),
              "has different counts of keys and of values");
    if (mask) {
      Values scores = sizes;
      scores.back() = keys;
      b.requireSizes(mask, scores, /*broadcasts=*/true);
    }
    int64_t step = llvm::alignToPowerOf2(llvm::divideCeilSigned(length, blocks), kCausalGrain);
    for (int64_t first = 0; first < length; first += step) {
      int64_t end = std::min(first + step, length);
      Value start = b.index(first), count = b.index(end - first), zero = b.index(0);
      Value seen = b.least(keys, b.index(end));
      Part part{b.slice(query, row, start, count), b.slice(op.getKey(), keyRow, zero, seen),
                b.slice(op.getValue(), keyRow, zero, seen), mask, first};
      if (mask && tensorTypeOf(mask).getDimSize(row) != 1)
        part.mask = b.slice(part.mask, row, start, count);
      if (mask && tensorTypeOf(mask).getDimSize(row + 1) != 1)
        part.mask = b.slice(part.mask, row + 1, zero, seen);
      result = b.paste(attend(part), result, row, start);
    }
    return result;
  }

  Value attend(const Part &part) {
    rows = b.sizesOf(part.query);
    Value depth = rows.pop_back_val();
    Value keys = b.sizesOf(part.key)[headDim + 1], width = b.sizesOf(part.value).back();
    // The loops are those of the rows, then the columns of the result, and then the one reduced.
    int64_t column = std::ssize(rows), reduced = column + 1;
    auto sumProducts = [&](Value columns, Value left, const Operand &right) {
      SmallVector<int64_t> loops = without(firstLoops(reduced + 1), column);
      Value zeros = b.filled(rowsOf(columns), b.real(working, 0));
      return b.reduce(zeros, {{left, loops}, right}, [&](ValueRange x) {
        return b.add(x[2], b.multiply(convertTo(b, x[0], working), convertTo(b, x[1], working)));
      });
    };
    Value scores =
        adjust(sumProducts(keys, part.query, factor(part.key, column, reduced)), depth, part);

    // From the least finite number, so that the weights of a row that is all hidden are 0.
    APFloat lowest = APFloat::getLargest(cast<FloatType>(working).getFloatSemantics(), true);
    Value peaks =
        b.reduce(b.filled(rows, b.real(working, lowest.convertToDouble())), Operand(scores),
                 [&](ValueRange x) { return b.make<arith::MaxNumFOp>(x[0], x[1]); });
    Value weights = b.map(rowsOf(keys), working, {scores, peaks}, [&](ValueRange x) -> Value {
      return math::ExpOp::create(b, b.subtract(x[0], x[1]));
    });
    Value totals = b.reduce(b.filled(rows, b.real(working, 0)), Operand(weights),
                            [&](ValueRange x) { return b.add(x[0], x[1]); });
    Value sums = sumProducts(width, weights, factor(part.value, reduced, column));
    return b.map(rowsOf(width), element, {sums, totals}, [&](ValueRange x) {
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
    isGrouped = !isEqualConstantIntOrValue(heads, shared) && !isOneInteger(shared);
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
      if (int64_t last = std::ssize(rows); op.getCausal())
        isSeen = b.both(
            isSeen, b.is(b.position(last), IntTest::sle, b.plus(b.position(last - 1), part.first)));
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
