#include "Checks/Knowledge.h"

#include "Support/Ops.h"
#include "pleat/Dialect/Abstract/Abstract.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace pleat::checks {
namespace {

// These keep the work for one op constant.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxDegree = 6;
constexpr unsigned kMaxHeight = 16;
constexpr int kMaxBooleans = 32;
constexpr int64_t kMaxScannedElements = 1 << 16;

/// RISC-V's longest vectors have 65,536 bits.
constexpr int64_t kMaxVscale = 1024;

bool isModest(const Polynomial &value) {
  return value.getTerms().size() <= kMaxTerms && llvm::all_of(value.getTerms(), [](auto &term) {
           return term.first.size() <= kMaxDegree &&
                  Interval::ofSigned(64).contains({term.second, term.second});
         });
}

bool isAlwaysDefined(Operation *op) {
  bool shifts = isa<ShLIOp, ShRSIOp, ShRUIOp>(op);
  if (!shifts && !isDivision(op))
    return true;
  int64_t right = getConstantIntValue(op->getOperand(1)).value_or(0);
  return right > 0 && (!shifts || std::cmp_less(right, bitsOf(op->getOperand(1).getType())));
}

Interval rangeOfType(Value integer) { return Interval::ofSigned(bitsOf(integer.getType())); }

} // namespace

unsigned bitsOf(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 64 : element.isSignlessInteger() ? element.getIntOrFloatBitWidth() : 0;
}

unsigned Knowledge::depthOf(const Polynomial &value) const {
  unsigned depth = 0;
  for (const auto &term : value.getTerms())
    for (Atom atom : term.first)
      depth = std::max(depth, sources[atom].depth);
  return depth;
}

Polynomial Knowledge::add(Source source, const Interval &range, std::vector<Facts::Case> cases) {
  if (range.low == range.high)
    return range.low;
  for (const Polynomial &operand : source.operands) {
    source.depth = std::max(source.depth, depthOf(operand));
    for (const auto &term : operand.getTerms())
      for (Atom atom : term.first)
        source.height = std::max(source.height, sources[atom].height + 1);
  }
  if (source.kind == Source::Given && source.height > kMaxHeight)
    source = {.kind = Source::Given, .value = source.value};
  if (source.value && source.operands.empty())
    source.depth = depths.lookup(source.value.getParentRegion());
  sources.push_back(std::move(source));
  return Polynomial::of(facts.add(range, std::move(cases)));
}

Source Knowledge::describe(Operation *op) {
  Source source{.kind = Source::Given, .value = op->getResult(0)};
  auto isWord = [](Type type) { return type.isSignlessIntOrIndex() && bitsOf(type) <= 64; };
  if (isa<ArithDialect>(op->getDialect()) && op->getNumResults() == 1 && isAlwaysDefined(op) &&
      llvm::all_of(op->getOperandTypes(), isWord))
    for (Value operand : op->getOperands())
      source.operands.push_back(wrapping(operand));
  return source;
}

Polynomial Knowledge::addResult(Operation *op, const Interval &range,
                                std::vector<Facts::Case> cases) {
  return add(describe(op), range, std::move(cases));
}

Polynomial Knowledge::itself(Value integer) {
  if (auto found = atoms.find(integer); found != atoms.end())
    return found->second;
  Operation *op = integer.getDefiningOp();
  Polynomial atom = op && op->getNumResults() == 1 && integers.contains(integer)
                        ? addResult(op, rangeOfType(integer))
                        : add({.kind = Source::Given, .value = integer}, rangeOfType(integer));
  return atoms[integer] = atom;
}

void Knowledge::defineSizes(Value shaped, const Polynomials &all) {
  // A size that is costly to compute is asked of the value instead.
  auto isCheap = [&](const Polynomial &size) {
    return size.getConstant() || (isModest(size) && sources[size.getTop()].height <= kMaxHeight);
  };
  if (!cast<RankedShaped>(shaped.getType()).hasStaticShape() && llvm::all_of(all, isCheap))
    sizes[shaped] = all;
}

Polynomial Knowledge::wrapping(OpFoldResult integer) {
  auto value = dyn_cast<Value>(integer);
  if (!value)
    return cast<IntegerAttr>(cast<Attribute>(integer)).getInt();
  auto found = integers.find(value);
  return found == integers.end() ? itself(value) : found->second;
}

Polynomials Knowledge::wrapping(ArrayRef<OpFoldResult> all) {
  return llvm::map_to_vector<2>(all, [&](OpFoldResult each) { return wrapping(each); });
}

Polynomial Knowledge::exact(OpFoldResult integer) {
  Polynomial wrapped = wrapping(integer);
  auto value = dyn_cast<Value>(integer);
  return !value || facts.provesWithin(wrapped, rangeOfType(value)) ? wrapped : itself(value);
}

std::optional<Polynomial> Knowledge::natural(Value integer) {
  Polynomial value = exact(integer);
  return facts.proves(value) ? std::optional(value) : std::nullopt;
}

void Knowledge::defineLike(Value integer, Value other) {
  if (bitsOf(integer.getType()) && bitsOf(integer.getType()) == bitsOf(other.getType()) &&
      integers.contains(other))
    define(integer, add({.kind = Source::Given, .value = integer}, facts.rangeOf(exact(other))));
}

Polynomials Knowledge::sizesOf(Value shaped) {
  if (auto found = sizes.find(shaped); found != sizes.end())
    return found->second;
  Polynomials all;
  auto type = cast<RankedShaped>(shaped.getType());
  for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
    std::optional<int64_t> size = extent.tryGetSize();
    all.push_back(
        size ? *size
             : add({.kind = Source::Size, .value = shaped, .dim = static_cast<int64_t>(dim)},
                   Interval::of(0, maxSize)));
  }
  if (type.hasStaticShape())
    return all;
  facts.assume({maxSize - product(all)});
  return sizes[shaped] = all;
}

bool Knowledge::hasSizes(Value shaped) const {
  return sizes.contains(shaped) || cast<RankedShaped>(shaped.getType()).hasStaticShape();
}

Polynomial Knowledge::deriveVscale() {
  if (!vscale || !vscaleIsFixed)
    vscale = add(
        {.kind = Source::Vscale, .depth = vscaleIsFixed ? 0 : static_cast<unsigned>(levels.size())},
        Interval::of(1, kMaxVscale));
  return *vscale;
}

Polynomials Knowledge::sizesOf(VectorType type) {
  Polynomials all;
  for (auto [size, isScalable] : llvm::zip_equal(type.getShape(), type.getScalableDims()))
    all.push_back(isScalable ? deriveVscale() * size : size);
  return all;
}

Polynomial Knowledge::extreme(Source source, const Polynomial &left, const Polynomial &right,
                              bool isLeast) {
  int64_t sign = isLeast ? 1 : -1;
  Polynomial leftWins = (right - left) * sign;
  // What an op gives is needed only after it. A bound for a hoisted check is needed earlier.
  auto rangeOf = [&](const Polynomial &value) {
    return source.value ? facts.rangeOf(value) : facts.outerRangeOf(value);
  };
  if (Interval lead = rangeOf(leftWins); lead.low >= 0 || lead.high <= 0)
    return lead.low >= 0 ? left : right;
  auto pick = [&](const Number &a, const Number &b) { return (a < b) == isLeast ? a : b; };
  Interval a = rangeOf(left), b = rangeOf(right);
  Polynomial result = add(std::move(source), {pick(a.low, b.low), pick(a.high, b.high)},
                          {{left, {leftWins}}, {right, {0 - leftWins}}});
  facts.assume({(left - result) * sign, (right - result) * sign});
  return result;
}

Polynomial Knowledge::least(const Polynomial &left, const Polynomial &right) {
  return extreme({.kind = Source::Least, .operands = {left, right}}, left, right, true);
}

Polynomial Knowledge::most(const Polynomial &left, const Polynomial &right) {
  return extreme({.kind = Source::Most, .operands = {left, right}}, left, right, false);
}

Polynomial Knowledge::quotient(const Polynomial &dividend, const Polynomial &divisor) {
  Number least = std::max(facts.outerRangeOf(divisor).low, Number(1));
  if (std::optional<Polynomial> whole = dividend.divide(least); whole && divisor == least)
    return *whole;
  Number most = std::max(facts.outerRangeOf(dividend).high, Number(0));
  return add({.kind = Source::Quotient, .operands = {dividend, divisor}},
             {Number(0), floorDiv(most, least)});
}

Polynomial Knowledge::alias(const Polynomial &value) {
  return add({.kind = Source::Alias, .operands = {value}}, facts.outerRangeOf(value),
             {{value, {}}});
}

Polynomial Knowledge::shorten(const Polynomial &value) {
  return value.getTerms().size() > kMaxTerms ? alias(value) : value;
}

Polynomial Knowledge::product(ArrayRef<Polynomial> factors) {
  // Products of sums would grow without bound.
  size_t terms = 1;
  for (const Polynomial &factor : factors)
    terms = llvm::SaturatingMultiply(terms, factor.getTerms().size());
  Polynomial result = 1;
  for (const Polynomial &factor : factors)
    result = result * (terms > kMaxTerms && factor.getTerms().size() > 1 ? alias(factor) : factor);
  return result;
}

Counter Knowledge::count(Source source, const Polynomial &first, const Polynomial &last,
                         bool isDense) {
  Interval range = source.value ? rangeOfType(source.value) : Interval::ofSigned(64);
  range.low = std::clamp(facts.outerRangeOf(first).low, range.low, range.high);
  range.high = std::clamp(facts.outerRangeOf(last).high, range.low, range.high);
  source.depth = levels.size() + 1;
  Atom atom = facts.add(range);
  if (source.value)
    define(source.value, Polynomial::of(atom));
  sources.push_back(std::move(source));
  return {atom, first, last, isDense, last};
}

void Knowledge::enter(Region &region, Level level) {
  llvm::erase_if(level.conditions, [&](const Polynomial &each) { return facts.proves(each); });
  facts.assume(level.conditions);
  for (const Counter &counter : level.counters) {
    Polynomial value = Polynomial::of(counter.atom);
    facts.assume({value - counter.first, counter.last - value});
    if (counter.limit != counter.last)
      facts.assume({counter.limit - value});
  }
  levels.push_back(std::move(level));
  share(region);
}

Implication Knowledge::compare(CmpIPredicate predicate, Value lhs, Value rhs) {
  using enum CmpIPredicate;
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(lhs, rhs);
  Polynomial left = exact(lhs), right = exact(rhs), lead = right - left;
  if (predicate == eq)
    return {{lead, 0 - lead}, true};
  if (predicate == ne) {
    for (const Polynomial &gap : {lead, 0 - lead})
      if (facts.proves(gap))
        return {{gap - 1}, true};
    return {};
  }
  Polynomial ordered = lead - (llvm::is_contained({slt, sgt, ult, ugt}, predicate) ? 1 : 0);
  if (llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return {{ordered}, true};
  return facts.proves(right) ? Implication{{left, ordered}, true} : Implication();
}

Implication Knowledge::follow(Value boolean, bool outcome) {
  int steps = kMaxBooleans;
  return follow(boolean, outcome, steps);
}

Implication Knowledge::follow(Value boolean, bool outcome, int &steps) {
  Operation *op = boolean.getDefiningOp();
  if (auto test = dyn_cast_if_present<CmpIOp>(op); test && bitsOf(test.getLhs().getType()) <= 64)
    return compare(outcome ? test.getPredicate() : invertPredicate(test.getPredicate()),
                   test.getLhs(), test.getRhs());
  if (op && --steps > 0 && isa<XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return follow(op->getOperand(0), !outcome, steps);
  if (op && steps > 0 && (outcome ? isa<AndIOp>(op) : isa<OrIOp>(op))) {
    Implication both = follow(op->getOperand(0), outcome, steps);
    Implication second = follow(op->getOperand(1), outcome, steps);
    both.claims.append(second.claims);
    both.isExact &= second.isExact;
    return both;
  }
  // With its sign, true is -1.
  Polynomial value = exact(boolean);
  return {{outcome ? -1 - value : value}, true};
}

Polynomial Knowledge::deriveChoice(SelectOp op) {
  std::vector<Facts::Case> cases;
  std::optional<Interval> range;
  for (bool outcome : {true, false}) {
    Implication when = follow(op.getCondition(), outcome);
    Facts::Scope scope(facts);
    Value chosen = outcome ? op.getTrueValue() : op.getFalseValue();
    if (when.isExact && llvm::all_of(when.claims, [&](auto &each) { return facts.proves(each); }))
      return wrapping(chosen);
    facts.assume(when.claims);
    cases.push_back({exact(chosen), when.claims});
    Interval own = facts.rangeOf(cases.back().value);
    range = own.join(range.value_or(own));
  }
  return addResult(op, *range, std::move(cases));
}

/// Only by a positive divisor: checks come before, so it is at least not zero.
std::optional<Polynomial> Knowledge::deriveDivision(Operation *op) {
  Polynomial divisor = exact(op->getOperand(1));
  if (isa<ShRUIOp, ShRSIOp>(op)) {
    Number shift = divisor.getConstant().value_or(Number(-1));
    if (shift < 0 || shift >= std::min(bitsOf(op->getResult(0).getType()), 63U))
      return std::nullopt;
    divisor = int64_t{1} << static_cast<int64_t>(shift);
  }
  if (!facts.proves(divisor - 1))
    return std::nullopt;
  Polynomial dividend = exact(op->getOperand(0));
  bool isNatural = facts.proves(dividend);
  Interval range = facts.rangeOf(dividend);
  Number most = facts.rangeOf(divisor).high - 1;
  if (isa<RemUIOp, RemSIOp>(op)) {
    if (isNatural && facts.proves(divisor - 1 - dividend))
      return dividend;
    Polynomial rest = addResult(op, {isNatural || isa<RemUIOp>(op) ? Number(0) : -most, most});
    facts.assume({divisor - 1 - rest, divisor - 1 + rest, isNatural ? dividend - rest : 0});
    return rest;
  }
  if (!isNatural && isa<DivUIOp, ShRUIOp, CeilDivUIOp>(op))
    range = Interval::ofUnsigned(bitsOf(op->getResult(0).getType()));
  Number least = std::max(facts.rangeOf(divisor).low, Number(1));
  if (!isNatural) {
    range = {floorDiv(std::min(range.low, Number(0)), least),
             ceilDiv(std::max(range.high, Number(0)), least)};
    // The end that was rounded up is no quotient of a division that rounds down.
    if (isa<DivUIOp, ShRUIOp>(op) && least > 1)
      range.high = floorDiv(Interval::ofUnsigned(bitsOf(op->getResult(0).getType())).high, least);
    return rangeOfType(op->getResult(0)).contains(range) ? std::optional(addResult(op, range))
                                                         : std::nullopt;
  }
  Polynomial rounded = isa<CeilDivSIOp, CeilDivUIOp>(op) ? dividend + divisor - 1 : dividend;
  if (std::optional<Polynomial> whole = rounded.divide(least); whole && divisor == least)
    return whole;
  range = facts.rangeOf(rounded);
  Number highest = std::min(floorDiv(range.high, least), rangeOfType(op->getResult(0)).high);
  Polynomial result = addResult(op, {Number(0), std::max(highest, Number(0))});
  if (Polynomial rest = rounded - result * divisor; isModest(rest))
    facts.assume({rest, divisor - 1 - rest});
  return result;
}

std::optional<Polynomial> Knowledge::deriveBits(Operation *op) {
  Polynomials naturals;
  for (Value operand : op->getOperands())
    if (std::optional<Polynomial> value = natural(operand))
      naturals.push_back(*value);
  if (isa<MinUIOp, MaxUIOp>(op) && naturals.size() == 2)
    return extreme(describe(op), naturals[0], naturals[1], isa<MinUIOp>(op));
  bool shrinks = isa<AndIOp, MinUIOp>(op);
  if (naturals.size() < (shrinks ? 1 : 2))
    return std::nullopt;
  Number limit = rangeOfType(op->getResult(0)).high;
  auto highest = [&](const Polynomial &each) { return std::min(facts.rangeOf(each).high, limit); };
  Number first = highest(naturals.front()), second = highest(naturals.back());
  auto ones = llvm::NextPowerOf2(static_cast<int64_t>(std::max(first, second))) - 1;
  Polynomial result = addResult(
      op, {Number(0), shrinks ? std::min(first, second) : Number(static_cast<int64_t>(ones))});
  if (shrinks)
    facts.assume({naturals.front() - result, naturals.back() - result});
  return result;
}

/// For the ops that make or move the elements of vectors and tensors.
std::optional<Polynomial> Knowledge::deriveElement(Operation *op) {
  Value result = op->getResult(0);
  if (DenseIntElementsAttr elements;
      matchPattern(op, m_Constant(&elements)) && !elements.empty() &&
      (elements.isSplat() || elements.size() <= kMaxScannedElements)) {
    std::optional<Interval> range;
    for (int64_t position : llvm::seq(elements.isSplat() ? 1 : elements.size())) {
      Number number(elements.getValues<APInt>()[position]);
      range = Interval{number, number}.join(range.value_or(Interval{number, number}));
    }
    return addResult(op, *range);
  }
  if (auto step = dyn_cast<vector::StepOp>(op)) {
    Polynomial last = sizesOf(step.getType()).front() - 1;
    Polynomial lane = addResult(op, {Number(0), facts.rangeOf(last).high});
    facts.assume({last - lane});
    return lane;
  }
  if (isa<vector::BroadcastOp, tensor::SplatOp>(op) &&
      !isa<ShapedType>(op->getOperand(0).getType()))
    return wrapping(op->getOperand(0));
  if (isa<vector::BroadcastOp, vector::ExtractOp, vector::ShapeCastOp, vector::TransposeOp,
          tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ExtractOp,
          tensor::ExtractSliceOp>(op))
    defineLike(result, op->getOperand(0));
  // Any other op on tensors may leave elements as they were.
  if (auto loops = dyn_cast<linalg::LinalgOp>(op);
      loops && loops.getIndexingMapMatchingResult(op->getResult(0)).isPermutation()) {
    Value yielded = loops.getBlock()->getTerminator()->getOperand(0);
    Interval range = facts.outerRangeOf(wrapping(yielded));
    if (rangeOfType(result).contains(range))
      return addResult(op, range);
  }
  return std::nullopt;
}

std::optional<Polynomial> Knowledge::derive(Operation *op) {
  auto operand = [&](unsigned number) { return wrapping(op->getOperand(number)); };
  if (APInt number; matchPattern(op, m_ConstantInt(&number)))
    return Number(number);
  if (isa<AddIOp, SubIOp>(op))
    return isa<AddIOp>(op) ? operand(0) + operand(1) : operand(0) - operand(1);
  if (isa<MulIOp>(op))
    return operand(0) * operand(1);
  if (isa<ShLIOp>(op)) {
    Number shift = operand(1).getConstant().value_or(Number(-1));
    if (shift < 0 || shift >= std::min(bitsOf(op->getResult(0).getType()), 63U))
      return std::nullopt;
    return operand(0) * (int64_t{1} << static_cast<int64_t>(shift));
  }
  if (isa<ExtSIOp, ExtUIOp, TruncIOp, IndexCastOp, IndexCastUIOp>(op)) {
    unsigned from = bitsOf(op->getOperand(0).getType());
    if (from > 64)
      return std::nullopt;
    if (from >= bitsOf(op->getResult(0).getType()))
      return operand(0);
    if (isa<ExtSIOp, IndexCastOp>(op))
      return exact(op->getOperand(0));
    if (facts.provesWithin(operand(0), Interval::ofUnsigned(from)))
      return operand(0);
    return addResult(op, Interval::ofUnsigned(from));
  }
  if (isa<MinSIOp, MaxSIOp>(op))
    return extreme(describe(op), exact(op->getOperand(0)), exact(op->getOperand(1)),
                   isa<MinSIOp>(op));
  if (isDivision(op) || isa<ShRSIOp, ShRUIOp>(op))
    return deriveDivision(op);
  if (isa<AndIOp, OrIOp, XOrIOp, MinUIOp, MaxUIOp>(op))
    return deriveBits(op);
  if (auto choice = dyn_cast<SelectOp>(op))
    return deriveChoice(choice);
  if (isa<vector::VectorScaleOp>(op))
    return deriveVscale();
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    const Level &level = levels.back();
    if (level.op != op->getParentOp() || !level.isUnderstood)
      return addResult(op, Interval::of(0, maxSize));
    return Polynomial::of(level.counters[index.getDim()].atom);
  }
  if (isa<tensor::DimOp, memref::DimOp, abstract::DimOp>(op)) {
    auto type = dyn_cast<RankedShaped>(op->getOperand(0).getType());
    Number dim = operand(1).getConstant().value_or(Number(-1));
    if (!type || dim < 0 || dim >= type.getRank())
      return addResult(op, Interval::of(0, maxSize));
    return sizesOf(op->getOperand(0))[static_cast<int64_t>(dim)];
  }
  return deriveElement(op);
}

void Knowledge::learn(Operation *op) {
  if (op->getNumResults() != 1 || isa<BaseMemRefType>(op->getResult(0).getType()))
    return;
  Value result = op->getResult(0);
  unsigned bits = bitsOf(result.getType());
  if (bits == 0 || bits > 64 || atoms.contains(result) || integers.contains(result))
    return;
  std::optional<Polynomial> value = derive(op);
  if (value && isModest(*value))
    define(result, *value);
  else if (isa<ArithDialect>(op->getDialect()))
    define(result, addResult(op, rangeOfType(result)));
}

} // namespace pleat::checks
