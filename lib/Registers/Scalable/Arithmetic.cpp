// Elementwise ops, masks, reductions and scans on lines.

#include "Registers/Scalable/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using arith::CmpIPredicate;
using arith::FastMathFlags;
using vector::CombiningKind;

namespace pleat::registers::scalable {

/// LLVM takes the other ops apart, which it cannot do with a scalable vector.
static bool hasInstruction(Operation *op) {
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return getLaneBits(op->getResult(0).getType()) < 64;
  return !isa<arith::RemFOp>(op);
}

static Values computeLanes(LineBuilder &b, Operation *op, ValueRange operands) {
  // bf16 arrives as f32.
  if (isa<arith::ExtFOp>(op) &&
      getElementTypeOrSelf(operands[0]) == getElementTypeOrSelf(op->getResult(0)))
    return operands;
  if (!isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op) ||
      !isScalable(operands[0].getType()))
    return b.cloneOn(op, operands);
  // Upstream's conversion of these forgets that a vector is scalable.
  auto type = cast<VectorType>(operands[0].getType());
  unsigned bits = type.getElementTypeBitWidth();
  VectorType wide = type.clone(b.getIntegerType(2 * getLaneBits(type)));
  auto extend = [&](Value factor) -> Value {
    if (isa<arith::MulSIExtendedOp>(op))
      return arith::ExtSIOp::create(b, wide, factor);
    return arith::ExtUIOp::create(b, wide, factor);
  };
  Value left = extend(operands[0]);
  Value product = arith::MulIOp::create(b, left, extend(operands[1]));
  Value high = arith::ShRUIOp::create(b, product, b.constantLike(product, bits));
  return {arith::TruncIOp::create(b, type, product), arith::TruncIOp::create(b, type, high)};
}

void Lowering::lowerElementwise(LineBuilder &b, Operation *op) {
  Cut cut = chooseCut(op->getOperands());
  auto choice = dyn_cast<arith::SelectOp>(op);
  LocationAttr place = op->getLoc();
  SmallVector<Lines> operands;
  for (Value operand : op->getOperands()) {
    if (!hasLines(operand.getType()))
      continue;
    operands.push_back(getLines(operand, cut));
    if (cut != Cut::of(operand.getType()) && getCut(operand) == cut)
      place = held.at(operand).place;
  }
  auto elements = llvm::map_to_vector(op->getResultTypes(),
                                      [](Type type) { return getElementTypeOrSelf(type); });
  SmallVector<Lines> results(elements.size());
  for (int64_t number = 0; number < cut.countLines(); ++number) {
    // What was broadcast stays one value, as the mask of whole records must.
    if (number > 0 && llvm::all_of(operands, [&](const Lines &all) {
          return all[number].value == all[number - 1].value;
        })) {
      for (Lines &all : results)
        all.push_back(Line(all.back()));
      continue;
    }
    auto lines = llvm::map_to_vector(operands, [&](const Lines &all) { return all[number]; });
    if (mayTrap(op))
      for (Line &line : lines)
        line = b.pad(line, b.integers(line.element(), 1));
    Lines computed;
    if (choice)
      computed = {b.select(lines.size() == 3 ? lines[0].value : choice.getCondition(),
                           lines[lines.size() - 2], lines.back())};
    else if (isa<arith::BitcastOp>(op))
      computed = {b.bitCast(lines[0], lineType(cut.size, elements[0]))};
    else
      computed = b.compute(lines, elements, hasInstruction(op),
                           [&](ValueRange values) { return computeLanes(b, op, values); });
    for (auto [all, line] : llvm::zip_equal(results, computed))
      all.push_back(line);
  }
  // A reshape that waits is still the one that costs.
  for (auto [result, lines] : llvm::zip_equal(op->getResults(), results)) {
    hold(result, cut, lines);
    held[result].place = place;
  }
}

void Lowering::lowerBitCast(LineBuilder &b, vector::BitCastOp op) {
  Cut from = Cut::of(op.getSourceVectorType());
  Cut to = Cut::of(op.getType());
  if (from == to) {
    from = to = getCut(op.getSource());
  } else {
    from = from.flat();
    to = to.flat();
  }
  hold(op, to, llvm::map_to_vector<4>(getLines(op.getSource(), from), [&](Line line) {
         return b.bitCast(line, lineType(to.size, op.getType().getElementType()));
       }));
}

/// The lines of a mask that is `on` along its scalable dimension, and has `sizes` otherwise.
static Lines spreadMask(LineBuilder &b, Line on, ArrayRef<int64_t> sizes, ValueRange bounds,
                        size_t along) {
  Line off = b.fill(b.zero(b.getI1Type()), on.type);
  // Each dimension repeats the lines so far, and those within a constant bound stay one value.
  Lines lines{on};
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (dim == along)
      continue;
    for (Line outer : std::exchange(lines, {}))
      for (int64_t coordinate = 0; coordinate < size; ++coordinate)
        lines.push_back(b.select(b.is(bounds[dim], IntTest::sgt, b.index(coordinate)), outer, off));
  }
  return lines;
}

/// A null bound is none.
void Lowering::lowerMask(LineBuilder &b, Value mask, ValueRange bounds) {
  Cut cut = Cut::of(mask.getType());
  ArrayRef<int64_t> shape = shapeOf(mask.getType());
  size_t along = getScalableDim(mask.getType());
  Value lanes = b.count(Count::term(cut.size, 1));
  Line on = bounds[along] ? b.below(bounds[along], cut.size)
                          : b.fill(b.truth(true), lineType(cut.size, b.getI1Type()));
  hold(mask, spreadMask(b, on, shape, bounds, along));

  // A mask of whole records needs no interleave to become flat.
  auto isFull = [&](size_t dim) { return getConstantIntValue(bounds[dim]) >= shape[dim]; };
  if (cut.inner == 1 || !llvm::all_of(llvm::seq(along + 1, shape.size()), isFull))
    return;
  if (bounds[along])
    lanes = arith::MinSIOp::create(b, lanes, arith::MaxSIOp::create(b, bounds[along], b.index(0)));
  on = b.below(arith::MulIOp::create(b, lanes, b.index(cut.inner)), cut.flat().size);
  held[mask].cuts.emplace_back(cut.flat(),
                               spreadMask(b, on, shape.take_front(along), bounds, along));
}

//===--- Reductions and scans ---===//

static bool dependsOnOrder(CombiningKind kind, Type element) {
  return element.isFloat() && (kind == CombiningKind::ADD || kind == CombiningKind::MUL);
}

/// Lane i of the result combines `start` and the lanes up to i, in order.
static Line scanInOrder(LineBuilder &b, CombiningKind kind, Line line, Value start,
                        bool isInclusive) {
  Values last = b.forEachLane(line.size(), {line.value, start}, [&](Value lane, ValueRange state) {
    Value sum = b.combine(kind, state[1], b.getLane(line, lane));
    return Values{b.setLane({state[0], line.type}, lane, isInclusive ? sum : state[1]).value, sum};
  });
  return {last[0], line.type};
}

/// Lane i of the result is lane i - `distance` of `line`, or `filler` if there is none.
static Line slideUp(LineBuilder &b, Line line, Value distance, Value filler) {
  Line moved = b.permute(line, line.size(), [&](Value lanes, int64_t) -> Value {
    return arith::SubIOp::create(
        b, lanes, b.splat(b.castInteger(distance, getElementTypeOrSelf(lanes)), lanes.getType()));
  });
  Line front = b.below(distance, line.size());
  return b.select(front.value, b.fill(filler, line.type), moved);
}

/// Lane i of the result combines lanes 0 to i of `line`.
static Line scanLanes(LineBuilder &b, CombiningKind kind, Line line) {
  Value neutral = b.neutral(kind, line.element());
  if (dependsOnOrder(kind, line.element()) || !LineBuilder::isNative(line.element()))
    return scanInOrder(b, kind, line, neutral, /*isInclusive=*/true);
  // Each round doubles the lanes that a lane has seen.
  Value lanes = b.count(Count::term(line.size(), 1));
  Values start{line.value, b.index(1)};
  auto loop = scf::WhileOp::create(
      b, ValueRange(start).getTypes(), start,
      [&](OpBuilder &, Location, ValueRange state) {
        scf::ConditionOp::create(b, b.is(state[1], IntTest::ult, lanes), state);
      },
      [&](OpBuilder &, Location, ValueRange state) {
        Line sums{state[0], line.type};
        sums = b.combineLines(kind, slideUp(b, sums, state[1], neutral), sums);
        scf::YieldOp::create(b, Values{sums.value, arith::AddIOp::create(b, state[1], state[1])});
      });
  return {loop.getResult(0), line.type};
}

/// The reduction of booleans that `kind` comes to.
static CombiningKind onBooleans(CombiningKind kind) {
  using enum CombiningKind;
  if (kind == ADD || kind == XOR)
    return XOR;
  return kind == OR || kind == MAXUI || kind == MINSI ? OR : AND;
}

static Value reduceLanes(LineBuilder &b, CombiningKind kind, Line line, Value start,
                         FastMathFlags flags) {
  Type element = line.element();
  const ScalableUnit &unit = b.machine.unit;
  if (element.isInteger(1))
    kind = onBooleans(kind);
  bool keepsOrder =
      dependsOnOrder(kind, element) && !bitEnumContainsAll(flags, FastMathFlags::reassoc);
  if (LineBuilder::isNative(element) && kind != CombiningKind::MUL &&
      (!keepsOrder || unit.hasOrderedSum) && (!element.isF16() || unit.reducesHalves))
    return vector::ReductionOp::create(b, kind, b.pad(line, b.neutral(kind, element)).value, start,
                                       element.isFloat() ? flags : FastMathFlags::none);
  return b.forEachLane(line.size(), start, [&](Value lane, ValueRange sum) {
    return Values{b.combine(kind, sum[0], b.getLane(line, lane))};
  })[0];
}

void Lowering::lowerReduction(LineBuilder &b, Operation *op, CombiningKind kind,
                              ArrayRef<bool> isReduced, FastMathFlags flags) {
  Value source = op->getOperand(0);
  Value start = op->getNumOperands() > 1 ? op->getOperand(1) : Value();
  Value result = op->getResult(0);
  Type type = source.getType();
  Type element = getElementTypeOrSelf(type);
  if (!options.strictFP)
    flags = flags | FastMathFlags::reassoc | FastMathFlags::contract;
  bool reducesAll = !llvm::is_contained(isReduced, false);
  Cut cut = reducesAll ? getCut(source) : Cut::of(type);
  Lines lines = getLines(source, cut);
  // The line or the element of the result to which a line adds.
  auto ownerOf = [&](int64_t line) {
    int64_t owner = 0;
    if (!reducesAll)
      for (auto [dim, coordinate] : llvm::enumerate(getLineOrigin(type, line)))
        if (!isReduced[dim] && dim != getScalableDim(type))
          owner = owner * shapeOf(type)[dim] + coordinate;
    return owner;
  };
  if (hasLines(result.getType())) {
    Lines sums = getLines(start);
    for (auto [number, line] : llvm::enumerate(lines)) {
      Line &sum = sums[ownerOf(number)];
      sum = b.combineLines(kind, sum, line);
    }
    return hold(result, sums);
  }

  auto sums = llvm::map_to_vector(llvm::seq(countElements(result.getType())), [&](int64_t number) {
    return start ? getElement(b, start, number) : b.neutral(kind, element);
  });
  // In the order of the source, lines that differ only in inner dimensions take turns.
  bool keepsOrder =
      dependsOnOrder(kind, element) && !bitEnumContainsAll(flags, FastMathFlags::reassoc);
  int64_t together = keepsOrder ? cut.inner : cut.countLines();
  for (int64_t first = 0; first < cut.countLines(); first += together) {
    llvm::MapVector<int64_t, Lines> terms;
    for (int64_t number = first; number < first + together; ++number)
      terms[ownerOf(number)].push_back(lines[number]);
    for (auto &[owner, own] : terms) {
      Line all = keepsOrder ? b.interleave(own) : own.front();
      if (!keepsOrder)
        for (Line line : llvm::drop_begin(own))
          all = b.combineLines(kind, all, line);
      sums[owner] = reduceLanes(b, kind, all, sums[owner], flags);
    }
  }
  result.replaceAllUsesWith(fromElements(b, sums, result.getType()));
}

void Lowering::lowerScan(LineBuilder &b, vector::ScanOp op) {
  VectorType type = op.getSourceType();
  Value start = op.getInitialValue();
  auto dim = static_cast<size_t>(op.getReductionDim());
  CombiningKind kind = op.getKind();
  Lines lines = getLines(op.getSource());
  if (dim != getScalableDim(type)) {
    Lines sums = getLines(start);
    Lines lasts = sums;
    for (auto [number, line] : llvm::enumerate(lines)) {
      Sizes origin = getLineOrigin(type, number);
      bool isFirst = origin[dim] == 0;
      origin.erase(origin.begin() + dim);
      int64_t owner = getLineAt(start.getType(), origin);
      Line before = sums[owner];
      sums[owner] = op.getInclusive() && isFirst ? line : b.combineLines(kind, before, line);
      lasts[owner] = line = op.getInclusive() ? sums[owner] : before;
    }
    hold(op.getAccumulatedValue(), lasts);
    return hold(op.getDest(), lines);
  }
  Values lasts;
  for (auto [number, line] : llvm::enumerate(lines)) {
    if (op.getInclusive()) {
      line = scanLanes(b, kind, line);
    } else if (Value first = getElement(b, start, number); dependsOnOrder(kind, line.element())) {
      line = scanInOrder(b, kind, line, first, /*isInclusive=*/false);
    } else {
      line = scanLanes(b, kind, slideUp(b, line, b.index(1), first));
    }
    lasts.push_back(b.getLane(line, b.count(Count::term(line.size(), 1) - 1)));
  }
  op.getAccumulatedValue().replaceAllUsesWith(fromElements(b, lasts, start.getType()));
  hold(op.getDest(), lines);
}

} // namespace pleat::registers::scalable
