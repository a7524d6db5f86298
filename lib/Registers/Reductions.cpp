#include "Dialect/Lanes/Lanes.h"
#include "Registers/Shuffles/Plan.h"
#include "Registers/Steps.h"
#include "Registers/VectorBuilder.h"
#include "Support/Steps.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vector;
using arith::FastMathFlags;

namespace pleat::registers {
namespace {

/// The loops of a contraction: those that are reduced, and then those of the accumulator.
class ContractionExpander {
public:
  ContractionExpander(VectorBuilder &b, ContractionOp op, const CodegenOptions &options)
      : b(b), op(op), options(options), maps(op.getIndexingMapsArray()),
        flags(options.strictFP ? FastMathFlags::none : FastMathFlags::contract) {
    op.getIterationBounds(bounds);
    for (int64_t loop : llvm::seq(std::ssize(bounds)))
      if (!maps[2].isFunctionOfDim(loop))
        reduced.push_back(loop);
    for (unsigned dim = 0; dim < maps[2].getNumResults(); ++dim)
      kept.push_back(maps[2].getDimPosition(dim));
    extents.resize(bounds.size());
    for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
      for (auto [dim, size] : llvm::enumerate(lanes::getShape(operand.getType())))
        extents[map.getDimPosition(dim)] = size;
    Type element = getElementTypeOrSelf(op.getAccType());
    for (Value operand : op->getOperands().take_front(2))
      factors.push_back(b.promote(operand, element));
  }

  Value expand(Value mask) {
    int64_t steps = llvm::product_of(sizesOf(reduced));
    bool isTooLong = llvm::product_of(bounds) > kMaxUnrolledProducts;
    // A scalable loop is never unrolled.
    if (isScalable(typeOf(reduced, op.getAccType())) ||
        (!touchesScalable(op) &&
         (isTooLong || (!options.strictFP && !mask && prefersDotProducts(steps)))))
      return reduceProducts(mask);
    auto box = mask ? mask.getDefiningOp<CreateMaskOp>() : nullptr;
    Value sum = op.getAcc();
    SmallVector<int64_t> strides = computeStrides(sizesOf(reduced));
    for (int64_t step = 0; step < steps; ++step) {
      Sizes at(bounds.size());
      for (auto [loop, index] : llvm::zip_equal(reduced, delinearize(step, strides)))
        at[loop] = index;
      Value next = b.combine(op.getKind(), multiply(kept, at, sum.getType()), sum, flags);
      Value enabled;
      if (box) {
        for (int64_t loop : reduced)
          enabled = b.both(enabled, b.is(b.index(at[loop]), IntTest::slt, box.getOperand(loop)));
      } else if (mask) {
        enabled = b.arrange(mask, kept, typeOf(kept, mask.getType()), at);
      }
      sum = enabled ? arith::SelectOp::create(b, enabled, next, sum) : next;
    }
    Value inside = box ? b.maskBelow(op.getAccType(),
                                     llvm::map_to_vector(
                                         kept, [&](int64_t loop) { return box.getOperand(loop); }))
                       : nullptr;
    return inside ? arith::SelectOp::create(b, inside, sum, op.getAcc()) : sum;
  }

private:
  Sizes sizesOf(ArrayRef<int64_t> loops) const {
    return llvm::map_to_vector<4>(loops, [&](int64_t loop) { return bounds[loop]; });
  }

  Type typeOf(ArrayRef<int64_t> loops, Type like) const {
    return lanes::getVectorOrScalarType(
        llvm::map_to_vector(loops, [&](int64_t loop) { return extents[loop]; }),
        getElementTypeOrSelf(like));
  }

  /// Whether the rows of `map`'s operand run along a reduced loop.
  bool runsAlongSum(AffineMap map) const {
    for (unsigned dim = map.getNumResults(); dim-- > 0;)
      if (bounds[map.getDimPosition(dim)] > 1)
        return llvm::is_contained(reduced, map.getDimPosition(dim));
    return false;
  }

  /// Steps that update the whole accumulator waste lanes if it is small, and need a transpose if
  /// both operands run along the sum. That pays only if each operand is used many times.
  bool prefersDotProducts(int64_t steps) const {
    int64_t results = countElements(op->getResult(0).getType());
    int lanes = getNativeLanes(options.target, op->getResult(0).getType());
    int64_t largest =
        std::max(countElements(factors[0].getType()), countElements(factors[1].getType()));
    bool alongSum = runsAlongSum(maps[0]) && runsAlongSum(maps[1]);
    return steps >= 4 &&
           (results == 1 || (alongSum && (results * steps == largest || steps >= 2 * lanes)) ||
            (2 * results < lanes && steps > 4));
  }

  /// The products along `loops`, from the iteration `at`.
  Value multiply(ArrayRef<int64_t> loops, ArrayRef<int64_t> at, Type type) {
    auto spread = [&](Value factor, AffineMap map) {
      auto from = llvm::map_to_vector(loops, [&](int64_t loop) -> int64_t {
        std::optional<unsigned> dim = map.getResultPosition(b.getAffineDimExpr(loop));
        return dim ? static_cast<int64_t>(*dim) : -1;
      });
      return b.arrange(factor, from, type, applyPermutationMap(map, at));
    };
    return b.combine(CombiningKind::MUL, spread(factors[0], maps[0]), spread(factors[1], maps[1]),
                     flags);
  }

  Value reduceProducts(Value mask) {
    bool sumLast = runsAlongSum(maps[0]) && runsAlongSum(maps[1]);
    Sizes loops = sumLast ? kept : reduced;
    loops.append(sumLast ? reduced : kept);
    auto type = cast<VectorType>(typeOf(loops, op.getAccType()));
    Value products = multiply(loops, Sizes(bounds.size()), type);
    if (mask)
      products = arith::SelectOp::create(b, b.arrange(mask, loops, type.clone(b.getI1Type())),
                                         products, b.neutral(op.getKind(), type));
    auto isReduced =
        llvm::map_to_vector(loops, [&](int64_t loop) { return llvm::is_contained(reduced, loop); });
    Value start = b.reshape(op.getAcc(), typeOf(kept, type));
    return b.reshape(MultiDimReductionOp::create(b, products, start, isReduced, op.getKind()),
                     op.getAccType());
  }

  VectorBuilder &b;
  ContractionOp op;
  const CodegenOptions &options;
  SmallVector<AffineMap> maps;
  FastMathFlags flags;
  SmallVector<int64_t> bounds;
  Shape extents;
  Sizes reduced;
  Sizes kept;
  SmallVector<Value, 2> factors;
};

class ReductionExpander {
public:
  ReductionExpander(Operation *op, CombiningKind kind, ArrayRef<bool> isReduced,
                    FastMathFlags flags, const Target &target, ShufflePlanner &planner)
      : b(op), source(op->getOperand(0)), type(op->getResult(0).getType()), kind(kind),
        flags(flags), native(getNativeLanes(target, type)),
        selector(planner.getSelector(getLaneBits(type))), terms(countElements(type)) {
    ArrayRef<int64_t> shape = shapeOf(source.getType());
    SmallVector<int64_t> strides = computeStrides(shape);
    for (int64_t element : llvm::seq(countElements(source.getType()))) {
      int64_t result = 0;
      for (auto [index, size, reduced] : llvm::zip(delinearize(element, strides), shape, isReduced))
        result = reduced ? result : result * size + index;
      terms[result].push_back(element);
    }
  }

  /// `start` may be null.
  Value expand(Value start) {
    auto results = std::ssize(terms);
    auto count = std::ssize(terms[0]);
    bool keepsOrder = isa<FloatType>(getElementTypeOrSelf(type)) &&
                      (kind == CombiningKind::ADD || kind == CombiningKind::MUL) &&
                      !bitEnumContainsAll(flags, FastMathFlags::reassoc);
    bool alongRows = count > 1 && terms[0][1] == 1;
    // How many terms of one result a register holds.
    int64_t share = std::min<int64_t>(llvm::bit_floor<uint64_t>(count),
                                      alongRows ? native : native / llvm::PowerOf2Ceil(results));
    if (keepsOrder || share < 2 || count < 4)
      return sumColumns(start, keepsOrder);
    SmallVector<Partial> partials = sumRegisters(share, alongRows);
    if (results == 1)
      return b.reshape(
          ReductionOp::create(b, kind, partials[0].value,
                              start ? b.reshape(start, getElementTypeOrSelf(type)) : start, flags),
          type);
    for (; share > 1; share /= 2)
      partials = foldLanes(partials);
    SmallVector<Lane> lanes(results);
    for (const Partial &partial : partials)
      for (auto [lane, owner] : llvm::enumerate(partial.owners))
        if (owner != kAny)
          lanes[owner] = {partial.value, static_cast<int64_t>(lane)};
    return combine(b.view(lanes, type), start);
  }

private:
  /// A register of partial results, and the result to which each lane belongs.
  struct Partial {
    Value value;
    Content owners;
  };

  /// Any order has been chosen by now, and LLVM should keep to it.
  Value combine(Value x, Value y) {
    return x && y ? b.combine(kind, x, y, bitEnumClear(flags, FastMathFlags::reassoc)) : x ? x : y;
  }

  /// Combines `values` in `chains` chains, which hide each other's latency.
  Value combineAll(ArrayRef<Value> values, size_t chains) {
    SmallVector<Value> sums(std::min(chains, values.size()));
    for (auto [number, value] : llvm::enumerate(values))
      sums[number % sums.size()] = combine(sums[number % sums.size()], value);
    return sums.size() == 1 ? sums[0] : combineAll(sums, (sums.size() + 1) / 2);
  }

  size_t countChains(size_t terms, int64_t registers) const {
    return std::clamp<size_t>(std::min<size_t>(terms / 4, 4 / registers), 1, 4);
  }

  /// Each step takes one term of every result.
  Value sumColumns(Value start, bool keepsOrder) {
    SmallVector<Value> columns;
    if (start)
      columns.push_back(start);
    for (size_t term = 0; term < terms[0].size(); ++term)
      columns.push_back(b.view(
          llvm::map_to_vector(terms, [&](const Sizes &row) { return Lane{source, row[term]}; }),
          type));
    int64_t registers = llvm::divideCeilSigned(std::ssize(terms), native);
    return combineAll(columns, keepsOrder ? 1 : countChains(columns.size(), registers));
  }

  /// Leaves `share` lanes for each result, side by side if `alongRows`, and otherwise interleaved.
  SmallVector<Partial> sumRegisters(int64_t share, bool alongRows) {
    auto results = std::ssize(terms);
    auto count = std::ssize(terms[0]);
    int64_t together = std::min<int64_t>(native / share, llvm::PowerOf2Ceil(results));
    Value neutral = b.neutral(kind, getElementTypeOrSelf(type));
    bool mayRepeat =
        kind != CombiningKind::ADD && kind != CombiningKind::MUL && kind != CombiningKind::XOR;
    SmallVector<Partial> partials;
    for (int64_t first = 0; first < results; first += together) {
      Partial &partial = partials.emplace_back();
      for (int64_t lane = 0; lane < share * together; ++lane) {
        int64_t owner = first + (alongRows ? lane / share : lane % together);
        partial.owners.push_back(owner < results ? static_cast<int>(owner) : kAny);
      }
      SmallVector<Value> registers;
      for (int64_t next = 0; next < count; next += share) {
        SmallVector<Lane> lanes(partial.owners.size());
        for (auto [lane, owner] : llvm::enumerate(partial.owners)) {
          // The last register overlaps the one before, so that it can be one load.
          int64_t term =
              std::min(next, count - share) + (alongRows ? lane % share : lane / together);
          if (owner != kAny)
            lanes[lane] =
                term < next && !mayRepeat ? Lane{neutral} : Lane{source, terms[owner][term]};
        }
        registers.push_back(b.view(lanes, registerType(std::ssize(lanes), type)));
      }
      partial.value = combineAll(
          registers, countChains(registers.size(), llvm::divideCeilSigned(results, together)));
    }
    return partials;
  }

  /// Halves the lanes of each result. Two registers go through one exchange, whose results are
  /// combined, so that rows share their shuffles.
  SmallVector<Partial> foldLanes(ArrayRef<Partial> partials) {
    int lanes = partials[0].owners.size();
    std::array<Mask, 2> masks = findFold(partials[0].owners, partials.size() == 1);
    SmallVector<Partial> folded;
    for (; !partials.empty();
         partials = partials.drop_front(std::min<size_t>(2, partials.size()))) {
      Content owners;
      std::array<SmallVector<Lane>, 2> sides;
      for (auto [first, second] : llvm::zip_equal(masks[0], masks[1])) {
        size_t input = first / lanes;
        owners.push_back(input < partials.size() ? partials[input].owners[first % lanes] : kAny);
        Value from = owners.back() == kAny ? Value() : partials[input].value;
        sides[0].push_back({from, from ? first % lanes : 0});
        sides[1].push_back({from, from ? second % lanes : 0});
      }
      Type result = registerType(std::ssize(owners), type);
      folded.push_back({combine(b.view(sides[0], result), b.view(sides[1], result)), owners});
    }
    return folded;
  }

  /// Two shuffles that bring together lanes of the same result.
  std::array<Mask, 2> findFold(ArrayRef<int> owners, bool isAlone) {
    int lanes = owners.size();
    auto pairsAlike = [&](int distance) {
      return llvm::all_of(llvm::seq(lanes),
                          [&](int lane) { return owners[lane] == owners[lane ^ distance]; });
    };
    if (isAlone && pairsAlike(lanes / 2))
      return {llvm::to_vector<16>(llvm::seq(lanes / 2)),
              llvm::to_vector<16>(llvm::seq(lanes / 2, lanes))};
    for (const Exchange &exchange : selector.getExchanges(lanes))
      if (pairsAlike(exchange.masks[1][0]))
        return exchange.masks;
    int distance = 1;
    while (!pairsAlike(distance))
      distance *= 2;
    std::array<Mask, 2> masks;
    for (int lane : llvm::seq(2 * lanes))
      masks[(lane & distance) != 0].push_back(lane);
    return masks;
  }

  VectorBuilder b;
  Value source;
  Type type;
  CombiningKind kind;
  FastMathFlags flags;
  int native;
  Selector &selector;
  /// For each element of the result, the elements of the source that make it, in order.
  std::vector<Sizes> terms;
};

} // namespace

Value expandContraction(OpBuilder &builder, ContractionOp op, Value mask,
                        const CodegenOptions &options) {
  VectorBuilder b(op.getLoc(), builder);
  return ContractionExpander(b, op, options).expand(mask);
}

void expandReductions(ModuleOp module, const CodegenOptions &options) {
  for (ContractionOp op : collect<ContractionOp>(module)) {
    OpBuilder builder(op);
    replaceOp(op, expandContraction(builder, op, {}, options));
  }
  FastMathFlags allowed =
      options.strictFP ? FastMathFlags::none : FastMathFlags::reassoc | FastMathFlags::contract;
  ShufflePlanner planner(*options.target.vectorUnit);
  for (ReductionOp op : collect<ReductionOp>(module)) {
    if (touchesScalable(op))
      continue;
    FastMathFlags flags = op.getFastmath() | allowed;
    if (!isRegister(options.target, op.getSourceVectorType()))
      replaceOp(op, ReductionExpander(op, op.getKind(), true, flags, options.target, planner)
                        .expand(op.getAcc()));
    else if (isa<FloatType>(op.getType()))
      op.setFastmath(flags);
  }
  for (MultiDimReductionOp op : collect<MultiDimReductionOp>(module))
    replaceOp(op, ReductionExpander(op, op.getKind(), op.getReductionMask(), allowed,
                                    options.target, planner)
                      .expand(op.getAcc()));
}

} // namespace pleat::registers
