// Exact integer arithmetic on unknowns. Nothing here wraps round.

#ifndef PLEAT_CHECKS_POLYNOMIAL_H
#define PLEAT_CHECKS_POLYNOMIAL_H

#include "llvm/ADT/DynamicAPInt.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>

namespace pleat::checks {

using Number = llvm::DynamicAPInt;

/// An unknown, numbered in the order in which they are met.
using Atom = unsigned;

/// Both ends are included.
struct Interval {
  Number low, high;

  static Interval of(int64_t low, int64_t high) { return {Number(low), Number(high)}; }
  static Interval ofSigned(unsigned bits);
  static Interval ofUnsigned(unsigned bits);

  bool contains(const Interval &other) const { return low <= other.low && other.high <= high; }
  Interval join(const Interval &other) const;
  Interval operator+(const Interval &other) const { return {low + other.low, high + other.high}; }
  Interval operator*(const Interval &other) const;
};

class Polynomial {
public:
  /// Atoms, the latest first.
  using Monomial = llvm::SmallVector<Atom, 2>;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Polynomial(int64_t constant = 0) : Polynomial(Number(constant)) {}
  Polynomial(const Number &coefficient, const Monomial &atoms = {}) { add(atoms, coefficient); }
  static Polynomial of(Atom atom) { return {Number(1), {atom}}; }

  const std::map<Monomial, Number> &getTerms() const { return terms; }
  std::optional<Number> getConstant() const;
  /// The latest atom. There must be one.
  Atom getTop() const { return terms.rbegin()->first.front(); }
  bool mentions(Atom atom) const;
  Interval getRange(llvm::function_ref<Interval(Atom)> rangeOf) const;

  /// The factor of `atom`, and the rest. Fails if `atom` is raised to a power.
  std::optional<std::pair<Polynomial, Polynomial>> split(Atom atom) const;
  /// Rounds down. Fails unless only the constant term leaves a remainder.
  std::optional<Polynomial> divide(const Number &divisor) const;

  bool operator==(const Polynomial &other) const = default;
  friend Polynomial operator+(Polynomial left, const Polynomial &right);
  friend Polynomial operator-(Polynomial left, const Polynomial &right);
  friend Polynomial operator*(const Polynomial &left, const Polynomial &right);

private:
  void add(const Monomial &atoms, const Number &coefficient);

  std::map<Monomial, Number> terms;
};

/// As a condition: each of these is at least zero.
using Polynomials = llvm::SmallVector<Polynomial, 2>;

} // namespace pleat::checks

#endif // PLEAT_CHECKS_POLYNOMIAL_H
