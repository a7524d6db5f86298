// Proves that a polynomial is at least zero, from others that are.
//
// A proof takes out the latest atom with a fact about it, and goes on with what is left. From
// `n - 1 - i >= 0` and `size - n >= 0`, the claim `size - 1 - i` becomes `size - n`, and then `0`.
// Each proof has a fixed number of steps, so the time for a program is linear.

#ifndef PLEAT_CHECKS_FACTS_H
#define PLEAT_CHECKS_FACTS_H

#include "Checks/Polynomial.h"

#include <vector>

namespace pleat::checks {

class Facts {
public:
  /// An atom may be `value`, but only where `when` holds. Both have only earlier atoms.
  struct Case {
    Polynomial value;
    Polynomials when;
  };

  /// Forgets, as it ends, what was assumed during its life.
  class Scope {
  public:
    explicit Scope(Facts &facts) : facts(facts), start(facts.history.size()) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    Facts &facts;
    size_t start;
  };

  /// A new atom. If there are `cases`, one of them applies.
  Atom add(const Interval &range, std::vector<Case> cases = {});

  void assume(const Polynomials &claims);
  bool proves(const Polynomial &claim);
  bool provesWithin(const Polynomial &value, const Interval &range);

  Interval rangeOf(const Polynomial &value) const;
  /// The range without what has been assumed, which is all that is known before a loop or a branch.
  Interval outerRangeOf(const Polynomial &value) const;

private:
  struct Unknown {
    Interval outerRange, range;
    std::vector<Case> cases;
    /// Those in which it is the latest atom.
    std::vector<Polynomial> facts;
  };

  bool prove(const Polynomial &claim, int &steps);

  std::vector<Unknown> unknowns;
  /// For each fact, its atom and the range that this had before.
  std::vector<std::pair<Atom, Interval>> history;
};

} // namespace pleat::checks

#endif // PLEAT_CHECKS_FACTS_H
