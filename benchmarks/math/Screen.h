#ifndef PLEAT_BENCHMARKS_MATH_SCREEN_H
#define PLEAT_BENCHMARKS_MATH_SCREEN_H

#include "Kernels.h"

namespace pleat::measure {

/// A quick oracle for runs of consecutive f32, good to a thousandth of an ULP. It rests on SLEEF's
/// f64 functions.
class Screen {
public:
  explicit Screen(const Function &function);

  void evaluate(const Block<float> &run);

  /// Whether `result`, for the input at `index` of the last run, may be over `limit` ULP off.
  bool suspects(size_t index, float result, double limit) const;
  /// Whether it suspects none of `results`.
  bool clears(const Block<float> &results, double limit) const;

private:
  enum class Curve : uint8_t { Constant, Cubic, Other };

  void apply(llvm::MutableArrayRef<double> values) const;
  Curve interpolate(double first, double last);

  bool exact;
  bool reciprocal;
  void *reference;
  Curve curve = Curve::Other;
  /// Of a constant, only the first is set.
  std::array<double, kBlockBytes / sizeof(float)> truth{};
};

} // namespace pleat::measure

#endif // PLEAT_BENCHMARKS_MATH_SCREEN_H
