#ifndef PLEAT_CHECKS_TESTS_H
#define PLEAT_CHECKS_TESTS_H

#include "Checks/Knowledge.h"
#include "Support/FoldingBuilder.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace pleat::checks {

/// Builds the ops that test claims at run time. A null value stands for true.
class TestBuilder {
public:
  /// An `index` has at least `indexBits` where the ops will run.
  TestBuilder(Knowledge &known, FoldingBuilder &b, unsigned indexBits)
      : known(known), b(b), word(Interval::ofSigned(indexBits)) {}

  /// Whether `claims` hold, or else `conditions` do not. Overflow never makes this true.
  mlir::Value test(const Polynomials &claims, const Polynomials &conditions = {});

  /// The value of `value` as an `index`, which wraps round.
  mlir::Value evaluate(const Polynomial &value) { return sum(value).value; }

private:
  struct Computed {
    mlir::Value value;
    Interval range;
    /// Whether nothing has overflowed on the way.
    mlir::Value isExact;
  };

  Computed constant(const Number &number);
  Computed atom(Atom atom);
  Computed build(const Source &source);
  mlir::Value repeat(const Source &source);
  template <typename Op>
  Computed combine(const Computed &left, const Computed &right, const Interval &range);
  Computed sum(const Polynomial &value);
  /// Whether `value >= 0`, and whether that answer can be trusted.
  std::pair<mlir::Value, mlir::Value> isNatural(const Polynomial &value);

  Knowledge &known;
  FoldingBuilder &b;
  Interval word;
  llvm::DenseMap<Atom, Computed> built;
};

/// Whether `holds`, which may be a scalar, is true in every lane that `mask` enables.
mlir::Value inAllLanes(FoldingBuilder &b, mlir::Value holds, mlir::Value mask = {});

/// Whether the sum, difference or product `op` has not overflowed, whatever the bits of its type.
mlir::Value staysInRange(FoldingBuilder &b, mlir::Operation *op);

} // namespace pleat::checks

#endif // PLEAT_CHECKS_TESTS_H
