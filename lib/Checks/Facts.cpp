#include "Checks/Facts.h"

#include "llvm/ADT/STLExtras.h"

namespace pleat::checks {

constexpr int kProofSteps = 48;
/// A step may multiply the terms of a product.
constexpr size_t kMaxProofTerms = 40;
/// Only the latest facts about an atom are tried.
constexpr size_t kFactsTried = 12;

Facts::Scope::~Scope() {
  for (; facts.history.size() > start; facts.history.pop_back()) {
    Unknown &unknown = facts.unknowns[facts.history.back().first];
    unknown.range = facts.history.back().second;
    unknown.facts.pop_back();
  }
}

Atom Facts::add(const Interval &range, std::vector<Case> cases) {
  unknowns.push_back({range, range, std::move(cases)});
  return unknowns.size() - 1;
}

void Facts::assume(const Polynomials &claims) {
  for (const Polynomial &claim : claims) {
    auto parts = claim.getConstant() ? std::nullopt : claim.split(claim.getTop());
    if (!parts || rangeOf(claim).low >= 0)
      continue;
    Unknown &unknown = unknowns[claim.getTop()];
    history.emplace_back(claim.getTop(), unknown.range);
    unknown.facts.push_back(claim);
    std::optional<Number> factor = parts->first.getConstant();
    if (!factor)
      continue;
    Number most = rangeOf(parts->second).high;
    Interval &range = unknown.range;
    if (*factor > 0)
      range.low = std::clamp(ceilDiv(-most, *factor), range.low, range.high);
    else
      range.high = std::clamp(floorDiv(most, -*factor), range.low, range.high);
  }
}

Interval Facts::rangeOf(const Polynomial &value) const {
  return value.getRange([&](Atom atom) { return unknowns[atom].range; });
}

Interval Facts::outerRangeOf(const Polynomial &value) const {
  return value.getRange([&](Atom atom) { return unknowns[atom].outerRange; });
}

bool Facts::proves(const Polynomial &claim) {
  int steps = kProofSteps;
  return prove(claim, steps);
}

bool Facts::provesWithin(const Polynomial &value, const Interval &range) {
  return range.contains(rangeOf(value)) ||
         (proves(range.high - value) && proves(value - range.low));
}

bool Facts::prove(const Polynomial &claim, int &steps) {
  Interval range = rangeOf(claim);
  if (range.low >= 0 || range.high < 0 || --steps < 0 || claim.getTerms().size() > kMaxProofTerms)
    return range.low >= 0;
  auto parts = claim.split(claim.getTop());
  if (!parts)
    return false;
  const auto &[factor, rest] = *parts;
  const Unknown &unknown = unknowns[claim.getTop()];
  Interval slope = rangeOf(factor);
  int64_t sign = slope.low >= 0 ? 1 : slope.high <= 0 ? -1 : 0;

  for (const Polynomial &fact :
       llvm::reverse(llvm::ArrayRef(unknown.facts).take_back(kFactsTried))) {
    Polynomial own = fact.split(claim.getTop()).value_or(*parts).first;
    Number scale = own.getConstant().value_or(Number(0)) * sign;
    // An integer is at least zero if `scale` times it is above `-scale`.
    if (own == factor ? prove(claim - fact, steps)
                      : scale > 0 && prove((claim + 1) * scale - 1 - fact * factor * sign, steps))
      return true;
  }
  if (!unknown.cases.empty() && llvm::all_of(unknown.cases, [&](const Case &each) {
        Scope scope(*this);
        assume(each.when);
        return prove(factor * each.value + rest, steps);
      }))
    return true;
  return sign != 0 &&
         prove(factor * (sign > 0 ? unknown.range.low : unknown.range.high) + rest, steps);
}

} // namespace pleat::checks
