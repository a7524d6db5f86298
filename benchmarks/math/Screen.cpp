// The loops over a run count, and have no branch, so that they vectorize.

#include "Screen.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <cmath>

using namespace llvm;

namespace pleat::measure {
namespace {

/// The last place of an f32 near `value`.
double unitAt(double value) {
  constexpr uint64_t kExponentField = uint64_t{0x7ff} << 52;
  auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentField);
  return std::min(std::max(binade, 0x1p-126), 0x1p127) * 0x1p-23;
}

int isSame(float a, float b) {
  return int{std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b)} |
         (int{std::isnan(a)} & int{std::isnan(b)});
}

int isClose(float result, double truth, double limit) {
  auto best = static_cast<float>(truth);
  return (int{std::abs(result - truth) <= limit * unitAt(truth)} &
          int{std::signbit(result) == std::signbit(best)}) |
         (isSame(result, best) & int{!std::isfinite(best)});
}

template <typename Test>
bool holdsForAll(const Block<float> &results, Test test) {
  unsigned count = 0;
  for (size_t i = 0; i < results.size(); ++i)
    count += test(results[i], i);
  return count == results.size();
}

} // namespace

Screen::Screen(const Function &function)
    : exact(function.exact), reciprocal(function.op == "rsqrt"),
      reference(findInSleef<double>(reciprocal ? "sqrt" : function.cName, kNativeBits,
                                    {"", "_u10", "_u15"})) {
  if (!reference)
    fail("SLEEF has no " + function.cName);
}

void Screen::apply(MutableArrayRef<double> values) const {
  applyToVectors<double, kNativeBits>(reference, values.data(), nullptr, values.data(),
                                      values.size());
  if (reciprocal)
    for (double &root : values)
      root = 1 / root;
}

/// A run is so short that a cubic through four of its points nearly always does. Four more points
/// must confirm it.
Screen::Curve Screen::interpolate(double first, double last) {
  if (!std::isfinite(first) || first == 0)
    return Curve::Other;
  constexpr std::array kPlaces{0.0, 0.25, 0.75, 1.0, 0.1, 0.43, 0.57, 0.9};
  std::array<double, kPlaces.size()> y{};
  for (auto [value, place] : zip(y, kPlaces))
    value = first + (last - first) * place;
  apply(y);
  truth[0] = y[0];
  if (all_of(y,
             [&](double each) { return each == y[0] || (std::isnan(each) && std::isnan(y[0])); }))
    return Curve::Constant;
  if (exact || !(y[0] / y[3] > 0))
    return Curve::Other;

  // Newton's divided differences.
  std::array c{y[0], y[1], y[2], y[3]};
  for (size_t order = 1; order < c.size(); ++order)
    for (size_t i = c.size() - 1; i >= order; --i)
      c[i] = (c[i] - c[i - 1]) / (kPlaces[i] - kPlaces[i - order]);
  auto cubic = [c, second = kPlaces[1], third = kPlaces[2]](double t) {
    return c[0] + t * (c[1] + (t - second) * (c[2] + (t - third) * c[3]));
  };
  double tolerance = 0x1p-36 * std::min(std::abs(y[0]), std::abs(y[3]));
  for (size_t i = c.size(); i < y.size(); ++i)
    if (!(std::abs(cubic(kPlaces[i]) - y[i]) <= tolerance))
      return Curve::Other;
  auto count = static_cast<int>(truth.size());
  for (int i = 0; i < count; ++i)
    truth[i] = cubic(i * (1.0 / (count - 1)));
  return Curve::Cubic;
}

void Screen::evaluate(const Block<float> &run) {
  curve = interpolate(run.front(), run.back());
  if (curve != Curve::Other)
    return;
  copy(run, truth.begin());
  apply(truth);
}

bool Screen::suspects(size_t index, float result, double limit) const {
  double value = truth[curve == Curve::Constant ? 0 : index];
  return !(exact ? isSame(result, static_cast<float>(value)) : isClose(result, value, limit));
}

bool Screen::clears(const Block<float> &results, double limit) const {
  if (curve == Curve::Constant)
    return !suspects(0, results[0], limit) &&
           holdsForAll(results, [first = results[0]](float y, size_t) { return isSame(y, first); });
  if (exact)
    return holdsForAll(results,
                       [&](float y, size_t i) { return isSame(y, static_cast<float>(truth[i])); });
  if (curve == Curve::Cubic) {
    double least = std::min(std::abs(truth.front()), std::abs(truth.back()));
    double tolerance = limit * unitAt(least);
    auto within = [&](float y, size_t i) { return std::abs(y - truth[i]) <= tolerance; };
    if (tolerance < least && holdsForAll(results, within))
      return true;
  }
  return holdsForAll(results, [&](float y, size_t i) { return isClose(y, truth[i], limit); });
}

} // namespace pleat::measure
