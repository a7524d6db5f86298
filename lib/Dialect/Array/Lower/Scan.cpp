// A scan of many rows is a plain nest of loops, whose rows the scheduler puts across the lanes. One
// of a few long rows scans each vector in a register.

#include "Dialect/Array/Lower/Lowerings.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::array {
namespace {

class Scanner {
public:
  Scanner(Routine &b, ScanOp op)
      : b(b), op(op), axis(static_cast<int64_t>(op.getAxis())), sizes(b.sizesOf(op.getInput())),
        element(getElementTypeOrSelf(op.getInput())), working(getWorkingType(element)),
        isUnsigned(op.getIsUnsigned() || element.isInteger(1)) {}

  Values run() { return suitsRegisters() ? Values{scanInRegisters()} : scanInLoops(); }

private:
  bool suitsRegisters() {
    Combiner combiner = op.getCombiner();
    // A product that is reordered may overflow where the source's does not.
    bool mayReorder = element.isInteger() || combiner == Combiner::Max ||
                      combiner == Combiner::Min ||
                      (combiner == Combiner::Add && !b.options.strictFP);
    int64_t lanes = b.lanesOf(working);
    return mayReorder && !op.getPositions() && !b.options.target.device &&
           axis + 1 == std::ssize(sizes) &&
           getConstantIntValue(sizes.back()).value_or(2 * lanes) >= 2 * lanes &&
           getConstantIntValue(b.product(without(sizes, axis))).value_or(0) < lanes;
  }

  Value identity() {
    Combiner combiner = op.getCombiner();
    bool isLowest = combiner != Combiner::Min;
    if (combiner == Combiner::Add || combiner == Combiner::Mul) {
      // Only -0 leaves every float as it is, but the sum of nothing is +0.
      double zero = op.getExclusive() ? 0.0 : -0.0;
      return working.isInteger() ? b.integer(working, combiner == Combiner::Mul)
                                 : b.real(working, combiner == Combiner::Mul ? 1.0 : zero);
    }
    if (!working.isInteger())
      return b.real(working, (isLowest ? -1 : 1) * std::numeric_limits<double>::infinity());
    unsigned bits = working.getIntOrFloatBitWidth();
    if (isUnsigned)
      return b.integer(working, isLowest ? 0 : -1);
    return b.integer(working, isLowest ? llvm::minIntN(bits) : llvm::maxIntN(bits));
  }

  Value join(Value earlier, Value later) {
    return combine(b, op.getCombiner(), earlier, later, isUnsigned);
  }

  /// Where the `lanes` elements lie that come after the first `done`.
  Value locate(Value done, int64_t lanes = 1) {
    return op.getReverse() ? b.minus(b.plus(sizes[axis], -lanes), done) : done;
  }

  Value isNewExtreme(Value next, Value extreme) {
    if (op.getCombiner() == Combiner::Min && element.isInteger())
      std::swap(next, extreme);
    if (element.isInteger())
      return b.is(next, isUnsigned ? IntTest::uge : IntTest::sge, extreme);
    FloatTest test = op.getCombiner() == Combiner::Min ? FloatTest::OLE : FloatTest::OGE;
    return b.make<arith::OrIOp>(b.is(next, test, extreme), b.is(next, FloatTest::UNO, next));
  }

  Values scanInLoops() {
    Variable result(b, b.empty(sizes, element));
    std::optional<Variable> positions;
    if (op.getPositions())
      positions.emplace(b, b.empty(sizes, b.getI64Type()));
    b.nest(without(sizes, axis), [&](Values point) {
      Variable total(b, identity()), where(b, b.integer(b.getI64Type(), 0));
      point.insert(point.begin() + axis, Value());
      b.loop(sizes[axis], [&](Value done) {
        point[axis] = locate(done);
        Value next = convertTo(b, b.load(op.getInput(), point), working), before = total;
        total = join(before, next);
        b.store(convertTo(b, op.getExclusive() ? before : total, element), result, point);
        if (!positions)
          return;
        where =
            b.select(isNewExtreme(next, before), b.castInteger(point[axis], b.getI64Type()), where);
        b.store(where, *positions, point);
      });
    });
    return positions ? Values{result, *positions} : Values{result};
  }

  /// Gives each lane the one that lies `distance` earlier, or else the identity.
  Value delay(Value lanes, int64_t count, int64_t distance) {
    if (count == 1)
      return identity();
    auto sources = llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) {
      int64_t source = op.getReverse() ? lane + distance : lane - distance;
      return source >= 0 && source < count ? source : count + lane;
    });
    return vector::ShuffleOp::create(b, lanes, b.splat(identity(), count), sources);
  }

  Value scanInRegisters() {
    Values leading = without(sizes, axis);
    Value rows = b.product(leading), length = sizes.back(), input = b.joinRows(op.getInput());
    int64_t lanes = b.lanesOf(working);
    Variable result(b, b.empty({rows, length}, element));
    b.share({rows, b.product(sizes)}, &result, [&](Value firstRow, Value ownRows) {
      b.loop(ownRows, [&](Value own) {
        Variable total(b, identity());
        b.loopInVectors(b.index(0), length, lanes, [&](Value done, int64_t width) {
          Value at = locate(done, width);
          Value part = convertTo(b, b.load(input, {b.plus(firstRow, own), at}, width), working);
          for (int64_t distance = 1; distance < width; distance *= 2)
            part = join(delay(part, width, distance), part);
          Value all = join(b.splat(total, width), op.getExclusive() ? delay(part, width, 1) : part);
          b.store(convertTo(b, all, element), result, {own, at});
          // The next vector waits for one combination only.
          if (width > 1)
            part = vector::ExtractOp::create(b, part, op.getReverse() ? 0 : width - 1);
          total = join(total, part);
        });
      });
    });
    return b.splitRows(result, leading);
  }

  Routine &b;
  ScanOp op;
  int64_t axis;
  Values sizes;
  Type element, working;
  bool isUnsigned;
};

} // namespace

Values lower(Routine &b, ScanOp op) { return Scanner(b, op).run(); }

} // namespace pleat::array
