#include "Oracle.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

using namespace llvm;

namespace pleat::measure {
namespace {

template <typename T>
using Limits = std::numeric_limits<T>;

template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// Enough for any sum of a product and a double to be exact.
constexpr int kExactPrecision = 3300;

using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);

/// MPFR names its functions as the math dialect does, but for these.
Unary unaryFunction(StringRef op) {
  std::string name =
      StringSwitch<std::string>(op)
          .Cases({"floor", "ceil", "trunc", "round", "roundeven"}, "rint_" + op.str())
          .Case("rsqrt", "rec_sqrt")
          .Default(op.str());
  return reinterpret_cast<Unary>(findSymbol(PLEAT_MPFR_LIBRARY, "mpfr_" + name));
}

template <typename T>
T nearest(mpfr_srcptr value) {
  return static_cast<T>(sizeof(T) == 4 ? mpfr_get_flt(value, MPFR_RNDN)
                                       : mpfr_get_d(value, MPFR_RNDN));
}

template <typename T>
T stepped(T value, int64_t steps) {
  return std::bit_cast<T>(static_cast<Bits<T>>(std::bit_cast<Bits<T>>(value) + steps));
}

template <typename T>
std::vector<T> specialValues() {
  std::vector<T> values{0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 27, 1 / Limits<T>::epsilon() + 1};
  for (T edge : {Limits<T>::denorm_min(), Limits<T>::min(), Limits<T>::max(), stepped<T>(1, 1),
                 stepped<T>(1, -1), Limits<T>::infinity(), Limits<T>::quiet_NaN()})
    values.push_back(edge);
  for (size_t i = 0, count = values.size(); i < count; ++i)
    values.push_back(-values[i]);
  return values;
}

/// For each exponent, the numbers closest to multiples of pi / 2. They are the denominators of the
/// continued fraction of 2^exponent * 2 / pi.
template <typename T>
std::vector<T> nearMultiplesOfHalfPi() {
  std::vector<T> values;
  mpfr_t rest;
  mpfr_init2(rest, 1400);
  for (int exponent = -Limits<T>::digits; exponent <= Limits<T>::max_exponent - Limits<T>::digits;
       ++exponent) {
    mpfr_const_pi(rest, MPFR_RNDN);
    mpfr_ui_div(rest, 2, rest, MPFR_RNDN);
    mpfr_mul_2si(rest, rest, exponent, MPFR_RNDN);
    std::array<double, 2> last{0, 1};
    while (true) {
      mpfr_frac(rest, rest, MPFR_RNDN);
      mpfr_ui_div(rest, 1, rest, MPFR_RNDN);
      double next = std::fma(std::floor(mpfr_get_d(rest, MPFR_RNDZ)), last[1], last[0]);
      if (next >= std::ldexp(1, Limits<T>::digits))
        break;
      last = {last[1], next};
    }
    for (double denominator : last)
      values.push_back(static_cast<T>(std::ldexp(denominator, exponent)));
  }
  mpfr_clear(rest);
  return values;
}

template <typename T>
class Sampler {
public:
  Sampler(const Function &function, uint64_t seed) : function(function), random(seed) {}

  Case<T> next() {
    Case<T> x{};
    for (auto [range, value] : zip(function.ordinary, x))
      value = operand(range);
    if (oneIn(2))
      correlate(x);
    return x;
  }

private:
  bool oneIn(int count) { return random() % count == 0; }
  double uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  }
  double withAnySign(double value) { return oneIn(2) ? value : -value; }

  /// From one to very many steps away.
  T near(double value) {
    return stepped(static_cast<T>(value), static_cast<int64_t>(withAnySign(
                                              std::exp2(uniform(-1, Limits<T>::digits - 3)))));
  }

  /// Where a reduction changes its case, or a result leaves the range.
  double seam() {
    using namespace std::numbers;
    double top = Limits<T>::max_exponent;
    double normal = Limits<T>::min_exponent - 1;
    double least = normal - Limits<T>::digits;
    double half = std::floor(std::exp2(uniform(0, 6))) / 2;
    double quarter = std::floor(std::exp2(uniform(0, 26))) / 4;
    std::array seams{1.0,
                     0.5,
                     half,
                     sqrt2 / 2,
                     sqrt2,
                     sqrt2 - 1,
                     1 - sqrt2 / 2,
                     half * ln2,
                     half * ln2 / 2,
                     quarter * pi,
                     top,
                     normal,
                     least,
                     top * ln2,
                     (top + 1) * ln2,
                     normal * ln2,
                     least * ln2,
                     std::sqrt(-normal * ln2),
                     std::exp2(2 * half)};
    return withAnySign(seams[random() % seams.size()]);
  }

  T operand(Range ordinary) {
    switch (random() % 6) {
    case 0:
      return std::bit_cast<T>(static_cast<Bits<T>>(random()));
    case 1:
      return static_cast<T>(withAnySign(std::exp2(uniform(-30, 26))));
    case 2:
      return static_cast<T>(uniform(-1.5, 1.5));
    case 3:
      return near(seam());
    default:
      return static_cast<T>(uniform(ordinary.low, ordinary.high));
    }
  }

  /// Independent operands would seldom cancel, or give a power that is large but in range.
  void correlate(Case<T> &x) {
    if (function.op == "atan2")
      x[1] = near(withAnySign(x[0]) * (oneIn(2) ? 1 : uniform(0.2, 5)));
    if (function.op == "fma")
      x[2] = near(-x[0] * x[1] * (oneIn(2) ? 1 : std::exp2(std::round(uniform(-60, 60)))));
    if (function.op != "powf")
      return;
    double exponent = uniform(Limits<T>::min_exponent - Limits<T>::digits, Limits<T>::max_exponent);
    double y = exponent / std::log2(std::abs(x[0]));
    x[1] = static_cast<T>(x[0] < 0 ? std::round(y) : y);
  }

  const Function &function;
  std::mt19937_64 random;
};

} // namespace

template <typename T>
Oracle<T>::Oracle(const Function &function) : function(function) {
  if (function.ordinary.size() == 1)
    unary = unaryFunction(function.op);
  for (mpfr_t &argument : arguments)
    mpfr_init2(argument, Limits<T>::digits);
  int precision = function.exact ? kExactPrecision : Limits<T>::digits + 30;
  mpfr_init2(value, precision);
  mpfr_init2(difference, precision);
}

template <typename T>
Oracle<T>::~Oracle() {
  mpfr_clears(arguments[0], arguments[1], arguments[2], value, difference, nullptr);
}

template <typename T>
void Oracle<T>::evaluate(const Case<T> &operands) {
  mustBeNearest = function.exact || (function.op == "powf" && operands[0] == 1);
  for (size_t i = 0; i < function.ordinary.size(); ++i) {
    mpfr_set_d(arguments[i], operands[i], MPFR_RNDN);
    mustBeNearest |= !mpfr_regular_p(arguments[i]);
  }
  auto [x, y, z] = std::tuple(arguments[0], arguments[1], arguments[2]);
  int inexact = 0;
  if (function.op == "rsqrt" && operands[0] == 0) // IEEE 754 keeps the sign, and MPFR does not.
    mpfr_set_inf(value, std::signbit(operands[0]) ? -1 : 1);
  else if (unary)
    inexact = unary(value, x, MPFR_RNDN);
  else if (function.op == "fma")
    inexact = mpfr_fma(value, x, y, z, MPFR_RNDN);
  else
    inexact = (function.op == "powf" ? mpfr_pow : mpfr_atan2)(value, x, y, MPFR_RNDN);
  mustBeNearest |= !inexact && !mpfr_regular_p(value);
}

template <typename T>
double Oracle<T>::errorOf(T result) {
  T best = nearest<T>(value);
  if (std::isnan(best) || std::isnan(result))
    return std::isnan(best) && std::isnan(result) ? 0 : INFINITY;
  if (std::signbit(best) != std::signbit(result))
    return INFINITY;
  if (mustBeNearest || (std::isinf(best) && std::isinf(result)))
    return result == best ? 0 : INFINITY;
  // An infinity stands for the number one step above the largest.
  mpfr_set_d(difference, std::abs(result), MPFR_RNDN);
  if (std::isinf(result))
    mpfr_set_ui_2exp(difference, 1, Limits<T>::max_exponent, MPFR_RNDN);
  (std::signbit(result) ? mpfr_add : mpfr_sub)(difference, difference, value, MPFR_RNDN);
  mpfr_exp_t exponent = Limits<T>::min_exponent;
  if (mpfr_regular_p(value))
    exponent = std::clamp<mpfr_exp_t>(mpfr_get_exp(value), exponent, Limits<T>::max_exponent);
  mpfr_mul_2si(difference, difference, Limits<T>::digits - exponent, MPFR_RNDN);
  return std::abs(mpfr_get_d(difference, MPFR_RNDN));
}

template <typename T>
std::vector<Case<T>> sampleCases(const Function &function, size_t count, uint64_t seed) {
  std::vector<Case<T>> cases(1);
  for (size_t i = 0; i < function.ordinary.size(); ++i)
    for (Case<T> partial : std::exchange(cases, {}))
      for (T value : specialValues<T>()) {
        partial[i] = value;
        cases.push_back(partial);
      }
  if (is_contained({"sin", "cos", "tan"}, function.op))
    for (T value : nearMultiplesOfHalfPi<T>())
      cases.push_back({value});
  Sampler<T> sampler(function, seed);
  std::generate_n(std::back_inserter(cases), count, [&] { return sampler.next(); });
  return cases;
}

template class Oracle<float>;
template class Oracle<double>;
template std::vector<Case<float>> sampleCases(const Function &, size_t, uint64_t);
template std::vector<Case<double>> sampleCases(const Function &, size_t, uint64_t);

} // namespace pleat::measure
