#include "Checks/Tests.h"

#include "pleat/Shaped/Shaped.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::arith;

namespace pleat::checks {

using enum CmpIPredicate;

Value inAllLanes(FoldingBuilder &b, Value holds, Value mask) {
  auto type = dyn_cast<VectorType>(holds.getType());
  if (mask)
    holds = SelectOp::create(b, mask, holds, b.integer(holds.getType(), 1));
  if (!type)
    return holds;
  if (type.getRank() == 0)
    return vector::ExtractOp::create(b, holds);
  return vector::MultiDimReductionOp::create(
      b, holds, b.truth(true), SmallVector<bool>(type.getRank(), true), vector::CombiningKind::AND);
}

Value staysInRange(FoldingBuilder &b, Operation *op) {
  Value left = op->getOperand(0), right = op->getOperand(1), result = op->getResult(0);
  if (!isa<MulIOp>(op)) {
    Value changed = XOrIOp::create(b, left, result);
    Value mixed = XOrIOp::create(b, right, isa<AddIOp>(op) ? result : left);
    return b.is(AndIOp::create(b, changed, mixed), sge, 0);
  }
  if (getConstantIntValue(left))
    std::swap(left, right);
  if (getConstantIntValue(right).value_or(0) > 0)
    return CmpIOp::create(b, eq, DivSIOp::create(b, result, right), left);
  // Dividing by 0 or -1 could trap. Only the least number is its own negative, apart from zero.
  Value isPositive = b.is(right, sgt, 0);
  Value divides = OrIOp::create(b, isPositive, b.is(right, slt, -1));
  Value divisor = SelectOp::create(b, divides, right, b.integer(right.getType(), 1));
  Value returns = CmpIOp::create(b, eq, DivSIOp::create(b, result, divisor), left);
  Value differs = CmpIOp::create(b, ne, result, left);
  return SelectOp::create(b, divides, returns, OrIOp::create(b, differs, b.is(left, eq, 0)));
}

TestBuilder::Computed TestBuilder::constant(const Number &number) {
  Interval all = Interval::ofSigned(64);
  Number wrapped = mod(number - all.low, all.high - all.low + 1) + all.low;
  return {b.index(static_cast<int64_t>(wrapped)),
          {number, number},
          wrapped == number ? Value() : b.truth(false)};
}

template <typename Op>
TestBuilder::Computed TestBuilder::combine(const Computed &left, const Computed &right,
                                           const Interval &range) {
  auto op = Op::create(b, left.value, right.value);
  Value isExact = b.both(left.isExact, right.isExact);
  return {op, range, word.contains(range) ? isExact : b.both(isExact, staysInRange(b, op))};
}

/// The value itself, unless it is made in a region that the test has left.
Value TestBuilder::repeat(const Source &source) {
  Value value = source.value;
  if (value.getParentRegion()->isAncestor(b.getInsertionBlock()->getParent()))
    return value;
  Operation *op = value.getDefiningOp();
  SmallVector<Value> operands;
  for (auto [type, operand] : llvm::zip_equal(op->getOperandTypes(), source.operands)) {
    Value index = evaluate(operand);
    operands.push_back(b.castInteger(index, type));
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

TestBuilder::Computed TestBuilder::build(const Source &source) {
  switch (source.kind) {
  case Source::Given: {
    Value value = repeat(source);
    return {value.getType().isIndex() ? value : IndexCastOp::create(b, b.getIndexType(), value)};
  }
  case Source::Size:
    return {createDimOp(b, b.getLoc(), source.value, source.dim)};
  case Source::Position: {
    auto inBody = OpBuilder::atBlockBegin(&source.op->getRegion(0).front());
    return {linalg::IndexOp::create(inBody, b.getLoc(), source.dim)};
  }
  case Source::Vscale:
    return {vector::VectorScaleOp::create(b)};
  case Source::Alias:
    return sum(source.operands[0]);
  default:
    break;
  }
  Computed left = sum(source.operands[0]), right = sum(source.operands[1]);
  Value isExact = b.both(left.isExact, right.isExact);
  if (source.kind == Source::Least)
    return {MinSIOp::create(b, left.value, right.value), {}, isExact};
  if (source.kind == Source::Most)
    return {MaxSIOp::create(b, left.value, right.value), {}, isExact};
  if (getConstantIntValue(right.value).value_or(0) < 1)
    right.value = MaxSIOp::create(b, right.value, b.index(1));
  return {DivSIOp::create(b, left.value, right.value), {}, isExact};
}

TestBuilder::Computed TestBuilder::atom(Atom atom) {
  if (auto found = built.find(atom); found != built.end())
    return found->second;
  Computed computed = build(known.sourceOf(atom));
  computed.range = known.facts.outerRangeOf(Polynomial::of(atom));
  return built[atom] = computed;
}

TestBuilder::Computed TestBuilder::sum(const Polynomial &value) {
  std::optional<Computed> total;
  for (const auto &[atoms, coefficient] : value.getTerms()) {
    bool subtracts = total && coefficient < 0;
    Number factor = subtracts ? -coefficient : coefficient;
    std::optional<Computed> term;
    if (factor != 1 || atoms.empty())
      term = constant(factor);
    for (Atom each : atoms) {
      Computed next = atom(each);
      term = term ? combine<MulIOp>(*term, next, term->range * next.range) : next;
    }
    if (subtracts)
      total = combine<SubIOp>(*total, *term, total->range + term->range * Interval::of(-1, -1));
    else
      total = total ? combine<AddIOp>(*total, *term, total->range + term->range) : *term;
  }
  return total ? *total : constant(Number(0));
}

std::pair<Value, Value> TestBuilder::isNatural(const Polynomial &value) {
  if (std::optional<Number> number = value.getConstant())
    return {b.truth(*number >= 0), nullptr};
  // The term that may be largest has a side to itself, so that the other side rarely overflows.
  Polynomial widest;
  Number width(-1);
  bool isAdded = false;
  for (const auto &[atoms, coefficient] : value.getTerms()) {
    Polynomial term(abs(coefficient), atoms);
    Interval range = known.facts.outerRangeOf(term);
    if (range.high - range.low >= width)
      widest = term, width = range.high - range.low, isAdded = coefficient > 0;
  }
  auto constantTerm = value.getTerms().begin();
  bool isStrict = constantTerm->first.empty() && constantTerm->second < 0;
  Polynomial rest = value + (isStrict ? 1 : 0) + (isAdded ? 0 - widest : widest);
  Computed larger = sum(isAdded ? widest : rest), smaller = sum(isAdded ? 0 - rest : widest);
  return {CmpIOp::create(b, isStrict ? sgt : sge, larger.value, smaller.value),
          b.both(larger.isExact, smaller.isExact)};
}

Value TestBuilder::test(const Polynomials &claims, const Polynomials &conditions) {
  Value result;
  for (const auto *claim = claims.begin(); claim != claims.end(); ++claim) {
    auto [holds, isExact] = isNatural(*claim);
    // Two opposite claims are an equation.
    auto comparison = holds.getDefiningOp<CmpIOp>();
    if (comparison && comparison.getPredicate() == sge && claim + 1 != claims.end() &&
        claim[1] == 0 - *claim) {
      comparison.setPredicate(eq);
      ++claim;
    }
    result = b.both(result, b.both(holds, isExact));
  }
  for (const Polynomial &condition : conditions) {
    auto [fails, isExact] = isNatural(-1 - condition);
    if (result)
      result = OrIOp::create(b, result, b.both(fails, isExact));
  }
  return result;
}

} // namespace pleat::checks
