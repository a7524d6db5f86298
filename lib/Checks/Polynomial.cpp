#include "Checks/Polynomial.h"

#include "llvm/ADT/STLExtras.h"

namespace pleat::checks {

Interval Interval::ofSigned(unsigned bits) {
  return {Number(llvm::APInt::getSignedMinValue(bits)),
          Number(llvm::APInt::getSignedMaxValue(bits))};
}

Interval Interval::ofUnsigned(unsigned bits) { return {Number(0), ofSigned(bits + 1).high}; }

Interval Interval::join(const Interval &other) const {
  return {std::min(low, other.low), std::max(high, other.high)};
}

Interval Interval::operator*(const Interval &other) const {
  auto [least, most] =
      std::minmax({low * other.low, low * other.high, high * other.low, high * other.high});
  return {least, most};
}

void Polynomial::add(const Monomial &atoms, const Number &coefficient) {
  auto term = terms.try_emplace(atoms).first;
  term->second += coefficient;
  if (term->second == 0)
    terms.erase(term);
}

std::optional<Number> Polynomial::getConstant() const {
  if (terms.empty())
    return Number(0);
  auto last = terms.rbegin();
  return last->first.empty() ? std::optional(last->second) : std::nullopt;
}

bool Polynomial::mentions(Atom atom) const {
  return llvm::any_of(terms, [&](auto &term) { return llvm::is_contained(term.first, atom); });
}

Interval Polynomial::getRange(llvm::function_ref<Interval(Atom)> rangeOf) const {
  Interval sum;
  for (const auto &[atoms, coefficient] : terms) {
    Interval product{coefficient, coefficient};
    for (Atom atom : atoms)
      product = product * rangeOf(atom);
    sum = sum + product;
  }
  return sum;
}

std::optional<std::pair<Polynomial, Polynomial>> Polynomial::split(Atom atom) const {
  Polynomial factor, rest;
  for (const auto &[atoms, coefficient] : terms) {
    Monomial others = atoms;
    llvm::erase(others, atom);
    if (others.size() + 1 < atoms.size())
      return std::nullopt;
    (others.size() < atoms.size() ? factor : rest).add(others, coefficient);
  }
  return std::pair(factor, rest);
}

std::optional<Polynomial> Polynomial::divide(const Number &divisor) const {
  Polynomial quotient;
  for (const auto &[atoms, coefficient] : terms) {
    if (!atoms.empty() && coefficient % divisor != 0)
      return std::nullopt;
    quotient.add(atoms, floorDiv(coefficient, divisor));
  }
  return quotient;
}

Polynomial operator+(Polynomial left, const Polynomial &right) {
  for (const auto &[atoms, coefficient] : right.terms)
    left.add(atoms, coefficient);
  return left;
}

Polynomial operator-(Polynomial left, const Polynomial &right) {
  for (const auto &[atoms, coefficient] : right.terms)
    left.add(atoms, -coefficient);
  return left;
}

Polynomial operator*(const Polynomial &left, const Polynomial &right) {
  Polynomial product;
  for (const auto &[first, a] : left.terms) {
    for (const auto &[second, b] : right.terms) {
      Polynomial::Monomial atoms;
      std::ranges::merge(first, second, std::back_inserter(atoms), std::greater());
      product.add(atoms, a * b);
    }
  }
  return product;
}

} // namespace pleat::checks
