// Filters a few points with few multiplications, by evaluating polynomials and interpolating:
//
//     y[u] = sum over t of g[t] * d[u + t]   is   y = results(filter(g) * data(d))
//
// The product in the middle is elementwise, and has one element for each of `d`.

#ifndef PLEAT_LIB_ALGORITHMS_TOOMCOOK_H
#define PLEAT_LIB_ALGORITHMS_TOOMCOOK_H

#include "Formula/Stage.h"

namespace pleat::schedule {

class ToomCook {
public:
  using Line = llvm::SmallVector<const Node *, 8>;

  /// The longest `d`. Rounding errors grow quickly with its length.
  static constexpr int64_t kMostPoints = 8;

  /// `outputs` is even, and `taps` is odd.
  ToomCook(Program &program, bool hasFMA, int64_t outputs, int64_t taps);

  Line filter(llvm::ArrayRef<const Node *> taps) const;
  Line data(llvm::ArrayRef<const Node *> inputs) const;
  Line results(llvm::ArrayRef<const Node *> products) const;

private:
  const Node *times(double factor, const Node *value) const;
  /// `sum` may be null.
  const Node *addTimes(const Node *sum, double factor, const Node *value) const;
  const Node *weigh(llvm::ArrayRef<double> weights, llvm::ArrayRef<const Node *> values) const;

  Program &program;
  bool hasFMA;
  int64_t outputs;
  /// Zero, and then pairs of opposite numbers. The last point, which is not here, is infinity.
  llvm::SmallVector<double, 8> points;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_TOOMCOOK_H
