// Loops, branches and linalg ops: what they need of their operands, and when their regions run.

#include "Checks/Checker.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::checks {
namespace {

/// No value of an index is below `least` or above `most`.
struct IndexBounds {
  Polynomial least, most;
  /// Whether it does take both, provided that no loop occurs in it twice.
  bool isTight = true;
};

/// Fails unless `index` only divides and multiplies by constants.
std::optional<IndexBounds> findBounds(Knowledge &known, AffineExpr index,
                                      const Polynomials &extents) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return IndexBounds{0, extents[loop.getPosition()] - 1};
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return IndexBounds{constant.getValue(), constant.getValue()};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  std::optional<IndexBounds> left =
      binary ? findBounds(known, binary.getLHS(), extents) : std::nullopt;
  std::optional<IndexBounds> right =
      left ? findBounds(known, binary.getRHS(), extents) : std::nullopt;
  if (!left || !right)
    return std::nullopt;
  if (index.getKind() == AffineExprKind::Add)
    return IndexBounds{left->least + right->least, left->most + right->most,
                       left->isTight && right->isTight};
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  int64_t number = constant ? constant.getValue() : 0;
  if (constant && index.getKind() == AffineExprKind::Mul) {
    if (number < 0)
      std::swap(left->least, left->most);
    return IndexBounds{left->least * number, left->most * number, left->isTight};
  }
  if (number < 1)
    return std::nullopt;
  if (index.getKind() == AffineExprKind::Mod) {
    bool isLoop = isa<AffineDimExpr>(binary.getLHS());
    return IndexBounds{0, isLoop ? known.least(left->most, number - 1) : number - 1, isLoop};
  }
  auto divide = [&](const Polynomial &value) {
    Polynomial rounded = index.getKind() == AffineExprKind::CeilDiv ? value + number - 1 : value;
    Number lift = ceilDiv(std::max(-known.facts.rangeOf(rounded).low, Number(0)), Number(number));
    return known.quotient(rounded + lift * number, number) - lift;
  };
  return IndexBounds{divide(left->least), divide(left->most), left->isTight};
}

bool repeatsLoop(AffineExpr index) {
  DenseSet<AffineExpr> seen;
  return index
      .walk([&](AffineExpr part) {
        return WalkResult(failure(isa<AffineDimExpr>(part) && !seen.insert(part).second));
      })
      .wasInterrupted();
}

/// Whether `index` lies below `size` at every point, found by visiting them from `loop` on.
Value tryEachPoint(Checker &checker, AffineExpr index, const Polynomials &extents, Value size,
                   SmallVector<Value> point) {
  FoldingBuilder &b = checker.b;
  Value zero = b.index(0);
  while (point.size() < extents.size() && !index.isFunctionOfDim(point.size()))
    point.push_back(zero);
  if (point.size() == extents.size())
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                 affine::expandAffineExpr(b, b.getLoc(), index, point, {}), size);
  Value end = checker.tests().evaluate(extents[point.size()]);
  return b.accumulate(end, b.truth(true), [&](Value counter, Value holds) {
    point.push_back(counter);
    return b.both(holds, tryEachPoint(checker, index, extents, size, point));
  });
}

void checkIndex(Checker &checker, AffineExpr index, const Polynomials &extents,
                const Polynomial &size, const Polynomials &hasPoints, Fault fault) {
  FoldingBuilder &b = checker.b;
  std::optional<IndexBounds> bounds = findBounds(checker.known, index, extents);
  if (!bounds) {
    checker.require({-1}, [] { return "has an index that is not affine"; }, hasPoints);
    return;
  }
  Polynomials fits{bounds->least, size - 1 - bounds->most};
  if (bounds->isTight && !repeatsLoop(index)) {
    checker.require(fits, fault, hasPoints);
    return;
  }
  if (checker.proves(fits, hasPoints))
    return;
  Value surelyFits = checker.tests().test(fits, hasPoints);
  auto visit = [&] {
    return Values{tryEachPoint(checker, index, extents, checker.tests().evaluate(size), {})};
  };
  checker.require(
      b.branch(surelyFits, b.getI1Type(), [&] { return Values{surelyFits}; }, visit)[0], fault);
}

/// The counters from zero to each of `extents`.
Level countUpTo(Knowledge &known, Operation *op, const Polynomials &extents, ValueRange counters) {
  Level level{.op = op, .isUnderstood = true};
  for (auto [loop, extent] : llvm::enumerate(extents)) {
    Source source =
        counters.empty()
            ? Source{.kind = Source::Position, .dim = static_cast<int64_t>(loop), .op = op}
            : Source{.kind = Source::Given, .value = counters[loop]};
    level.counters.push_back(known.count(source, 0, extent - 1, /*isDense=*/true));
    level.conditions.push_back(extent - 1);
  }
  return level;
}

Level checkLoop(Checker &checker, LoopLikeOpInterface loop) {
  Knowledge &known = checker.known;
  auto counted = dyn_cast<scf::ForOp>(*loop);
  Level level{.op = loop, .isUnderstood = true};
  auto notPositive = [] { return "has a step that is not positive"; };
  auto wraps = [] { return "has a counter that overflows"; };
  for (auto [counter, lower, upper, stride] :
       llvm::zip_equal(loop.getLoopInductionVars().value_or(SmallVector<Value>()),
                       loop.getLoopLowerBounds().value_or(SmallVector<OpFoldResult>()),
                       loop.getLoopUpperBounds().value_or(SmallVector<OpFoldResult>()),
                       loop.getLoopSteps().value_or(SmallVector<OpFoldResult>()))) {
    unsigned bits = bitsOf(counter.getType());
    bool isUnsigned = counted && counted.getUnsignedCmp();
    if (bits > 64 || (isUnsigned && !checker.proves({known.exact(lower), known.exact(upper),
                                                     known.exact(stride)}))) {
      using enum arith::CmpIPredicate;
      if (checker.options.checkBounds)
        checker.require(
            arith::OrIOp::create(
                checker.b, checker.b.is(counted.getStep(), isUnsigned ? ne : sgt, 0),
                arith::CmpIOp::create(checker.b, isUnsigned ? uge : sge, counted.getLowerBound(),
                                      counted.getUpperBound())),
            notPositive);
      return {.op = loop};
    }
    Polynomial first = known.exact(lower), step = known.exact(stride);
    Polynomial span = known.exact(upper) - 1 - first;
    // The trips of a parallel loop are counted beforehand, by a division.
    checker.require({step - 1}, notPositive, counted ? Polynomials{span} : Polynomials());
    Polynomial last = first + known.product({known.quotient(span, step), step});
    // A counter of another type, or with constant bounds, is kept from wrapping round later.
    Number most = Interval::ofSigned(checker.options.indexBits).high;
    bool isMended = counted && (!counter.getType().isIndex() ||
                                (checker.options.indexBits == 64 && getConstantIntValue(upper) &&
                                 getConstantIntValue(stride)));
    // The last value is the first one, or else lies below the bound.
    if (step != 1 && !isMended && !checker.proves({most - first - span - step})) {
      Polynomial bound = known.exact(upper);
      checker.require({most - first - step}, wraps, {span, first});
      checker.require({most - bound - step}, wraps, {span, span - step, bound});
    }
    level.counters.push_back(
        known.count({.kind = Source::Given, .value = counter}, first, last, step == 1));
    level.counters.back().limit = first + span;
    level.conditions.push_back(span);
  }
  return level;
}

} // namespace

Level checkStructured(Checker &checker) {
  Knowledge &known = checker.known;
  auto op = cast<linalg::LinalgOp>(checker.op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto sizesOf = [&](Value operand) {
    if (auto type = dyn_cast<VectorType>(operand.getType()))
      return known.sizesOf(type);
    return isa<ShapedType>(operand.getType()) ? known.sizesOf(operand) : Polynomials();
  };
  // The first dimension that a loop indexes by itself gives its extent.
  SmallVector<std::optional<Polynomial>> found(op.getNumLoops());
  for (auto [operand, map] : llvm::zip_equal(op->getOperands(), maps))
    for (auto [index, size] : llvm::zip(map.getResults(), sizesOf(operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(index); loop && !found[loop.getPosition()])
        found[loop.getPosition()] = size;
  Polynomials extents;
  for (const std::optional<Polynomial> &extent : found) {
    if (!extent)
      return {.op = op};
    extents.push_back(*extent);
  }

  Level level = countUpTo(known, op, extents, {});
  checker.isMandatory = true;
  for (auto [number, operand, map] : llvm::enumerate(op->getOperands(), maps)) {
    for (auto [dim, size] : llvm::enumerate(sizesOf(operand))) {
      if (dim >= map.getNumResults())
        break;
      auto fault = [&] { return mismatch(number, dim); };
      auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
      // A memref may be larger than its loops need, as upstream's lowering allows.
      if (!loop)
        checkIndex(checker, map.getResult(dim), extents, size, level.conditions, fault);
      else if (op.hasPureBufferSemantics())
        checker.require({size - extents[loop.getPosition()]}, fault);
      else
        checker.requireEqual(size, extents[loop.getPosition()], fault);
    }
  }
  return level;
}

Level checkRegion(Checker &checker, Region &region) {
  Operation *op = checker.op;
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Implication when = checker.known.follow(branch.getCondition(), region.getRegionNumber() == 0);
    return {.op = op, .conditions = when.claims, .isUnderstood = when.isExact};
  }
  if (isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(op))
    return checkLoop(checker, cast<LoopLikeOpInterface>(op));
  if (isa<tensor::GenerateOp>(op) && checker.known.hasSizes(op->getResult(0)))
    return countUpTo(checker.known, op, checker.known.sizesOf(op->getResult(0)),
                     region.getArguments());
  return {.op = op};
}

} // namespace pleat::checks
