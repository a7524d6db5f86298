// What the ops of `arith`, `math`, `complex` and `index` do to single numbers.

#ifndef PLEAT_REFERENCE_SCALAR_H
#define PLEAT_REFERENCE_SCALAR_H

#include "Reference/Cell.h"

#include "llvm/ADT/StringMap.h"

namespace pleat::reference {

struct Scalar;

struct ScalarRule {
  /// Gets the cells of all the operands in a row; a complex number has two.
  Cell (*compute)(const Scalar &op, const Cell *x) = nullptr;
  /// Whether `compute` is also called on numbers that are not known, and works out its own error.
  bool seesAll = false;
  /// Of a math function.
  long double (*real)(long double) = nullptr;
};

using ScalarRules = llvm::StringMap<ScalarRule>;

void addIntegerRules(ScalarRules &rules);
void addFloatRules(ScalarRules &rules);
void addMathRules(ScalarRules &rules);
void addComplexRules(ScalarRules &rules);

/// A rule with the types and the attributes of one op.
struct Scalar {
  Cell apply(const Cell *x) const;
  template <typename... Cells>
  Cell operator()(const Cells &...operands) const {
    const Cell x[] = {operands...};
    return apply(x);
  }

  Cell poison() const { return Cell::poison(maker); }

  const ScalarRule *rule = nullptr;
  /// Of the first operand, the last one and the result.
  const Format *in = nullptr;
  const Format *last = nullptr;
  const Format *out = nullptr;
  unsigned cells = 0;
  /// Which cell of the results is wanted.
  unsigned part = 0;
  uint32_t maker = 0;

  /// As `arith` numbers them.
  uint64_t predicate = 0;
  llvm::RoundingMode rounding = llvm::RoundingMode::NearestTiesToEven;
  bool noSignedWrap = false;
  bool noUnsignedWrap = false;
  bool isExact = false;
  bool noNaNs = false;
  bool noInfinities = false;
  bool noSignedZeros = false;
  /// Whether sums and products may be reordered and fused.
  bool isLoose = false;
  double mathUlps = 0;
  double divisionUlps = 0;
};

// Arithmetic in the format of the op's result, on known numbers.
Cell addFloats(const Scalar &op, const Cell &a, const Cell &b);
Cell multiplyFloats(const Scalar &op, const Cell &a, const Cell &b);
Cell negateFloat(const Format &format, const Cell &a);
/// Also takes the predicate from the op, and the format from its operands.
Cell compareFloats(const Scalar &op, const Cell &a, const Cell &b);

/// `result` with that error, or with no bound if it may then overflow.
Cell withError(const Format &format, Cell result, double error);

} // namespace pleat::reference

#endif // PLEAT_REFERENCE_SCALAR_H
