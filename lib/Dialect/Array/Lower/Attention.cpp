// Attention is two products around a softmax, which the scheduler runs a few queries at a time. The
// division comes last, where there are fewer numbers. Queries that share a head of keys have a
// dimension of their own, and so are more rows of the same product.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::array {
namespace {

class Attender {
public:
  Attender(Routine &b, AttentionOp op)
      : b(b), op(op), element(getElementTypeOrSelf(op.getQuery())),
        working(getWorkingType(element)), query(op.getQuery()), mask(op.getMask()),
        headDim(op.getQuery().getType().getRank() - 3) {}

  Value run() {
    Value depth = b.sizesOf(query).back();
    groupHeads();
    rows = b.sizesOf(query);
    rows.pop_back();
    Value keys = b.sizesOf(op.getKey())[headDim + 1], width = b.sizesOf(op.getValue()).back();
    // The loops are those of the rows, then the columns of the result, and then the one reduced.
    int64_t column = std::ssize(rows), reduced = column + 1;
    auto sumProducts = [&](Value columns, Value left, const Operand &right) {
      SmallVector<int64_t> loops = without(firstLoops(reduced + 1), column);
      Value zeros = b.filled(rowsOf(columns), b.real(working, 0));
      return b.reduce(zeros, {{left, loops}, right}, [&](ValueRange x) {
        return b.add(x[2], b.multiply(convertTo(b, x[0], working), convertTo(b, x[1], working)));
      });
    };
    Value scores = adjust(sumProducts(keys, query, factor(op.getKey(), column, reduced)), depth);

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
    Value sums = sumProducts(width, weights, factor(op.getValue(), reduced, column));
    Value result = b.map(rowsOf(width), element, {sums, totals}, [&](ValueRange x) {
      Value zero = b.real(working, 0), mean = b.make<arith::DivFOp>(x[0], x[1]);
      return convertTo(b, b.select(b.is(x[1], FloatTest::OEQ, zero), zero, mean), element);
    });
    return isGrouped ? b.join(result, headDim, 2) : result;
  }

private:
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

  Value adjust(Value products, Value depth) {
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
      inputs.emplace_back(mask, broadcastTo(mask, sizes));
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
        isSeen = b.both(isSeen, b.is(b.position(last), IntTest::sle, b.position(last - 1)));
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
  /// The sizes of the query, but for the last.
  Values rows;
};

} // namespace

Values lower(Routine &b, AttentionOp op) { return {Attender(b, op).run()}; }

} // namespace pleat::array
