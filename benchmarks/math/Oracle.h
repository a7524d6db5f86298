#ifndef PLEAT_BENCHMARKS_MATH_ORACLE_H
#define PLEAT_BENCHMARKS_MATH_ORACLE_H

#include "Kernels.h"

#include <mpfr.h>

namespace pleat::measure {

/// The operands of one call; those that the function lacks are zero.
template <typename T>
using Case = std::array<T, 3>;

/// The true value of a function, from MPFR.
template <typename T>
class Oracle {
public:
  explicit Oracle(const Function &function);
  Oracle(const Oracle &) = delete;
  Oracle &operator=(const Oracle &) = delete;
  ~Oracle();

  void evaluate(const Case<T> &operands);

  /// How far `result` is from the last value evaluated, in units in the last place of that value.
  /// It is infinite for a wrong sign or a wrong special value, and where the correctly rounded
  /// result is required, it is either zero or infinite.
  double errorOf(T result);

private:
  const Function &function;
  int (*unary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t) = nullptr;
  std::array<mpfr_t, 3> arguments;
  mpfr_t value;
  mpfr_t difference;
  bool mustBeNearest = false;
};

/// All combinations of special values, the known hard cases, and `count` seeded random ones.
template <typename T>
std::vector<Case<T>> sampleCases(const Function &function, size_t count, uint64_t seed);

} // namespace pleat::measure

#endif // PLEAT_BENCHMARKS_MATH_ORACLE_H
