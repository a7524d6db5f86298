// A reduction counts the true elements, and is all that a shape function runs. Then each place is
// written, and kept only if its element is true, which needs no branch but to skip whole vectors.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::array {

Values lower(Routine &b, NonzeroOp op) {
  Value mask = op.getMask();
  Values sizes = b.sizesOf(mask);
  Type word = b.getI64Type();
  auto asNumber = [&](Value truth, Type type) { return b.castInteger(truth, type, false); };
  Value total = b.reduce(b.filled({}, b.integer(word, 0)), Operand(mask),
                         [&](ValueRange x) { return b.plus(x[1], asNumber(x[0], word)); });
  Value count = b.toIndex(b.load(total, {})), rank = b.index(std::ssize(sizes));
  if (sizes.empty())
    return {b.empty({count, rank}, word)};

  // The false elements after the last true one write to one more row.
  Variable places(b, b.empty({b.plus(count, 1), rank}, word)), next(b, b.index(0));
  int64_t lanes = b.options.target.device ? 1 : b.lanesOf(b.getI8Type());
  b.nest(ValueRange(sizes).drop_back(), [&](Values point) {
    point.emplace_back();
    auto visit = [&](Value at) {
      point.back() = at;
      for (auto [dim, position] : llvm::enumerate(point))
        b.store(b.castInteger(position, word), places, {next, b.index(static_cast<int64_t>(dim))});
      next = b.plus(next, asNumber(b.load(mask, point), b.getIndexType()));
    };
    b.loopInVectors(b.index(0), sizes.back(), lanes, [&](Value at, int64_t width) {
      if (width == 1)
        return visit(at);
      point.back() = at;
      b.when(vector::ReductionOp::create(b, vector::CombiningKind::OR, b.load(mask, point, width)),
             [&] { b.loop(at, b.plus(at, width), 1, visit); });
    });
  });
  return {b.slice(places, 0, b.index(0), count)};
}

} // namespace pleat::array
