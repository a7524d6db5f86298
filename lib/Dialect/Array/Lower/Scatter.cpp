// A scatter visits its updates in order, a vector at a time where they go to consecutive places.
// Threads share an axis on which no index has a say, so no two of them meet.

#include "Dialect/Array/Lower/Lowerings.h"
#include "Support/Steps.h"

using namespace mlir;

namespace pleat::array {
namespace {

constexpr int64_t kCyclesToPlace = 4;

class Scatterer {
public:
  Scatterer(Routine &b, ScatterOp op)
      : b(b), op(op), along(op.getAlong()), limits(b.sizesOf(op.getTarget())),
        sizes(b.sizesOf(op.getUpdates())), indices(limits.size()), target(b, op.getTarget()) {
    for (auto [axis, index] : llvm::zip_equal(op.getIndexed(), op.getIndices()))
      indices[axis] = index;
    int64_t last = std::ssize(sizes) - 1;
    movesRows = last >= 0 && !along.empty() && along.back() == last && !isOneInteger(sizes[last]) &&
                llvm::all_of(op.getIndices(), [](Value index) {
                  return tensorTypeOf(index).getShape().back() == 1;
                });
  }

  Value run() {
    for (Value index : op.getIndices())
      b.requireSizes(index, sizes, /*broadcasts=*/true);
    hasNone = b.is(b.product(sizes), IntTest::eq, 0);
    for (size_t axis : llvm::seq(limits.size()))
      if (!indices[axis])
        confine(axis);
    if (limits.empty())
      return visit(sizes, std::nullopt, {}), target;

    std::optional<size_t> shared = findSharedAxis();
    Value cycles = b.product(sizes);
    cycles = movesRows ? b.with<arith::DivUIOp>(cycles, 2) : b.times(cycles, kCyclesToPlace);
    Routine::Sharing sharing{limits.front()};
    if (shared)
      sharing = {sizes[along[*shared]], cycles, static_cast<int64_t>(*shared)};
    b.share(sharing, &target, [&](Value begin, Value length) {
      Values ends = sizes;
      if (shared)
        ends[along[*shared]] = length;
      visit(ends, shared, begin);
    });
    return target;
  }

private:
  void requireInside(Value isInside, size_t axis) {
    b.require(b.make<arith::OrIOp>(isInside, hasNone),
              "is out of range in dimension " + Twine(axis) + " of " + spell(op.getType()));
  }

  /// Keeps the updates inside an axis that has no index.
  void confine(size_t axis) {
    if (along[axis] == kNoDimension) {
      Value exists = b.is(limits[axis], IntTest::ne, 0);
      if (op.getDrop())
        mayPlace = b.both(mayPlace, exists);
      else
        requireInside(exists, axis);
      return;
    }
    Value &size = sizes[along[axis]];
    if (!op.getDrop())
      requireInside(b.is(size, IntTest::ule, limits[axis]), axis);
    size = b.least(size, limits[axis]);
  }

  std::optional<size_t> findSharedAxis() const {
    for (size_t axis : llvm::seq(limits.size() - movesRows))
      if (!indices[axis] && along[axis] != kNoDimension && !isOneInteger(sizes[along[axis]]))
        return axis;
    return std::nullopt;
  }

  /// The index for `axis` at `point` of the updates, or 0.
  Value indexAt(size_t axis, Values point) {
    if (!indices[axis])
      return b.index(0);
    for (auto [position, size] : llvm::zip_equal(point, tensorTypeOf(indices[axis]).getShape()))
      if (size == 1)
        position = b.index(0);
    return b.toIndex(b.load(indices[axis], point));
  }

  /// On the `shared` axis, the target is only the part from `begin`.
  void visit(ValueRange ends, std::optional<size_t> shared, Value begin) {
    b.nest(ends.drop_back(movesRows), [&](Values own) {
      if (movesRows)
        own.push_back(b.index(0));
      Values point = own, place;
      if (shared)
        point[along[*shared]] = b.plus(begin, own[along[*shared]]);
      Value isKept = mayPlace;
      for (size_t axis : llvm::seq(limits.size())) {
        place.push_back(indexAt(axis, point));
        if (along[axis] != kNoDimension)
          place.back() = b.plus(place.back(), own[along[axis]]);
        if (!indices[axis] || (movesRows && axis + 1 == limits.size()))
          continue;
        Value isInside = b.is(place.back(), IntTest::ult, limits[axis]);
        if (op.getDrop())
          isKept = b.both(isKept, isInside);
        else
          requireInside(isInside, axis);
      }
      b.when(isKept, [&] { movesRows ? updateRow(point, place) : update(point, place, 1); });
    });
  }

  void updateRow(Values point, Values place) {
    Value start = place.back(), first = b.index(0), end = sizes.back(), limit = limits.back();
    if (indices.back() && op.getDrop()) {
      start = b.least(b.most(start, b.minus(first, end)), limit);
      end = b.least(end, b.minus(limit, start));
      first = b.most(first, b.minus(first, start));
    } else if (indices.back()) {
      requireInside(
          b.both(b.is(start, IntTest::sge, 0), b.is(start, IntTest::sle, b.minus(limit, end))),
          limits.size() - 1);
    }
    int64_t lanes = b.lanesOf(op.getType().getElementType());
    b.loopInVectors(first, end, lanes, [&](Value at, int64_t width) {
      point.back() = at;
      place.back() = b.plus(start, at);
      update(point, place, width);
    });
  }

  void update(ValueRange point, ValueRange place, int64_t lanes) {
    Value next = b.load(op.getUpdates(), point, lanes);
    if (op.getCombiner() != Combiner::Set)
      next = combine(b, op.getCombiner(), b.load(target, place, lanes), next, op.getIsUnsigned());
    b.store(next, target, place);
  }

  Routine &b;
  ScatterOp op;
  ArrayRef<int64_t> along;
  /// The sizes of the target, and of the updates that may lie in it.
  Values limits, sizes;
  /// For each axis of the target, its index tensor or null.
  Values indices;
  Variable target;
  /// Whether the last dimension of the updates goes along that of the target, to a single place.
  bool movesRows;
  Value hasNone;
  /// Null where it always holds.
  Value mayPlace;
};

} // namespace

Values lower(Routine &b, ScatterOp op) { return {Scatterer(b, op).run()}; }

} // namespace pleat::array
