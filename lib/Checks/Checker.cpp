#include "Checks/Checker.h"

#include "Support/Assertions.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace pleat::checks {

/// A larger requirement stays in its loop.
constexpr size_t kMaxHoistedTerms = 192;

Operation *findPlaceForChecks(Operation *op) {
  // Nothing but writes may stand in the terminator of a forall or the region of a mask.
  return isa<scf::InParallelOp, vector::MaskOp>(op->getParentOp()) ? op->getParentOp() : op;
}

StringRef findOriginalName(Operation *op) {
  void *original = OpaqueLoc::getUnderlyingLocationOrNull<void *>(op->getLoc());
  return (original ? OperationName::getFromOpaquePointer(original) : op->getName()).getStringRef();
}

Checker::Checker(Knowledge &known, const Options &options, Operation *op)
    : known(known), options(options), op(op), operands(op->getOperands()),
      b(op->getLoc(), findPlaceForChecks(op)) {}

std::string Checker::spell(Fault fault) const {
  return ("'" + findOriginalName(op) + "' " + fault()).str();
}

bool Checker::isInFormula() const {
  return isa<linalg::LinalgOp, tensor::GenerateOp>(op->getParentOp()) && isMemoryEffectFree(op);
}

bool Checker::proves(const Polynomials &claims, const Polynomials &conditions) {
  Facts::Scope scope(known.facts);
  if (llvm::any_of(conditions, [&](auto &each) { return known.facts.rangeOf(each).high < 0; }))
    return true;
  known.facts.assume(conditions);
  return llvm::all_of(claims, [&](const Polynomial &claim) { return known.facts.proves(claim); });
}

bool Checker::leave(const Counter &counter, Requirement &requirement) {
  Polynomial first = counter.first, last = counter.last;
  Polynomials conditions, claims;
  for (const Polynomial &condition : requirement.conditions) {
    auto parts = condition.split(counter.atom);
    if (parts && parts->first == 0)
      conditions.push_back(condition);
    else if (parts && counter.isDense && parts->first == 1)
      first = known.most(first, 0 - parts->second);
    else if (parts && counter.isDense && parts->first == -1)
      last = known.least(last, parts->second);
    else
      return false;
  }
  if (conditions.size() < requirement.conditions.size())
    conditions.push_back(last - first);
  for (const Polynomial &claim : requirement.claims) {
    auto parts = claim.split(counter.atom);
    if (!parts)
      return false;
    auto &[factor, rest] = *parts;
    Interval slope = known.facts.outerRangeOf(factor);
    if (slope.low < 0)
      claims.push_back(factor * last + rest);
    if (slope.high > 0 || slope.low >= 0)
      claims.push_back(factor * first + rest);
  }
  requirement.claims = std::move(claims);
  requirement.conditions = std::move(conditions);
  return true;
}

Checker::Requirement Checker::hoist(Requirement requirement) {
  Requirement best = requirement;
  for (size_t depth = known.levels.size(); depth-- > 0;) {
    const Level &level = known.levels[depth];
    if (!level.isUnderstood || !llvm::all_of(level.counters, [&](const Counter &counter) {
          return leave(counter, requirement);
        }))
      break;
    requirement.conditions.append(level.conditions);
    size_t terms = 0;
    for (Polynomials *part : {&requirement.claims, &requirement.conditions}) {
      Polynomials open;
      for (const Polynomial &each : *part) {
        if (known.depthOf(each) > depth)
          return best;
        terms += each.getTerms().size();
        if (known.facts.outerRangeOf(each).low < 0 && !llvm::is_contained(open, each))
          open.push_back(each);
      }
      *part = std::move(open);
    }
    if (terms > kMaxHoistedTerms)
      break;
    if (!isa<scf::IfOp>(level.op))
      best = {requirement.claims, requirement.conditions, level.op};
  }
  return best;
}

cf::AssertOp Checker::emit(const Requirement &requirement, Fault fault) {
  OpBuilder::InsertionGuard guard(b);
  if (requirement.loop)
    b.setInsertionPoint(requirement.loop);
  Value holds = tests().test(requirement.claims, requirement.conditions);
  return holds ? cf::AssertOp::create(b, holds, spell(fault)) : nullptr;
}

cf::AssertOp Checker::require(Polynomials claims, Fault fault, Polynomials conditions) {
  if (!options.checkBounds && !isMandatory)
    return nullptr;
  llvm::erase_if(conditions, [&](const Polynomial &each) { return known.facts.proves(each); });
  llvm::erase_if(claims, [&](const Polynomial &each) { return proves({each}, conditions); });
  if (claims.empty())
    return nullptr;
  cf::AssertOp assertion = emit(hoist({claims, conditions}), fault);
  if (conditions.empty())
    known.facts.assume(claims);
  return assertion;
}

void Checker::requireBelow(OpOperand &index, const Polynomial &size, Fault fault) {
  auto within = [&](const Polynomial &value) { return Polynomials{value, size - 1 - value}; };
  Polynomials claims = within(known.wrapping(index.get()));
  llvm::erase_if(claims, [&](const Polynomial &each) { return known.facts.proves(each); });
  if (claims.empty())
    return;
  if (Requirement hoisted = hoist({claims}); hoisted.loop) {
    emit(hoisted, fault);
    return known.facts.assume(claims);
  }
  claims = within(known.exact(index.get()));
  if (proves(claims))
    return;
  Value original = index.get();
  protect(index,
          arith::CmpIOp::create(b, arith::CmpIPredicate::ult, original, tests().evaluate(size)), 0,
          fault);
  // A test in a formula is made only where its own op's result is needed.
  if (index.get() == original)
    known.facts.assume(claims);
}

void Checker::require(Value holds, Fault fault) {
  if (holds)
    cf::AssertOp::create(b, holds, spell(fault));
}

void Checker::protect(OpOperand &operand, Value holds, int64_t harmless, Fault fault) {
  auto assertion = cf::AssertOp::create(b, inAllLanes(b, holds), spell(fault));
  if (!isInFormula() || isa<VectorType>(holds.getType()))
    return;
  assertion->setAttr(kProtectedTag, b.getUnitAttr());
  Value value = operand.get();
  operand.set(arith::SelectOp::create(b, holds, value, b.integer(value.getType(), harmless)));
}

} // namespace pleat::checks
