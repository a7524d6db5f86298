#include "Math/Wide.h"

using namespace llvm;

namespace pleat::formula {
namespace {

using Low = std::optional<Real>;

Low plus(Low a, Low b) { return a && b ? *a + *b : a ? a : b; }

/// a + b exactly, if `a` is zero or its last bit is no finer than that of `b`.
Wide orderedSum(Real a, Real b) {
  Real sum = a + b;
  return {sum, b - (sum - a)};
}

/// Two halves with so few bits that their products are exact.
std::pair<Real, Real> halves(const MathSite &site, Real x) {
  if (!x.value)
    x = constant(site, x.literal);
  int64_t unit = int64_t{1} << site.pick(12, 27);
  Real high = fromBits((bitsOf(x) + unit / 2) & -unit);
  return {high, x - high};
}

/// a - b * c for a product that is close to `a`, without the product's rounding error.
Real remainder(Real a, Real b, Real c) {
  if (b->instructions.hasFMA)
    return mulAdd(-b, c, a);
  Wide product = twoProduct(b, c);
  return (a - product.high) - product.low.value_or(0);
}

} // namespace

Wide twoSum(Real a, Real b) {
  Real sum = a + b;
  Real fromB = sum - a;
  return {sum, (a - (sum - fromB)) + (b - fromB)};
}

Wide twoProduct(Real a, Real b) {
  Real product = a * b;
  if (product->instructions.hasFMA)
    return {product, mulAdd(a, b, -product)};
  // Dekker's product.
  auto [a1, a0] = halves(*product.site, a);
  auto [b1, b0] = halves(*product.site, b);
  return {product, (((a1 * b1 - product) + a1 * b0) + a0 * b1) + a0 * b0};
}

Wide operator+(Wide a, Wide b) {
  Wide sum = twoSum(a.high, b.high);
  if (!a.low && !b.low)
    return sum;
  // The high words may have cancelled, which leaves the low ones too large.
  return orderedSum(sum.high, plus(plus(sum.low, a.low), b.low).value_or(0));
}

Wide addSmaller(Wide a, Wide b) {
  Wide sum = orderedSum(a.high, b.high);
  return {sum.high, plus(plus(sum.low, a.low), b.low)};
}

Wide operator-(Wide a) { return {-a.high, a.low ? Low(-*a.low) : std::nullopt}; }
Wide operator-(Wide a, Wide b) { return a + -b; }

Wide operator*(Wide a, Wide b) {
  Wide product = twoProduct(a.high, b.high);
  Real low = product.low.value_or(0);
  if (a.low)
    low = mulAdd(*a.low, b.high, low);
  if (b.low)
    low = mulAdd(a.high, *b.low, low);
  return {product.high, low};
}

Wide operator/(Wide a, Wide b) {
  Real reciprocal = 1 / b.high;
  Real quotient = a.high * reciprocal;
  Real rest = remainder(a.high, quotient, b.high);
  if (a.low)
    rest = rest + *a.low;
  if (b.low)
    rest = mulAdd(-quotient, *b.low, rest);
  return {quotient, rest * reciprocal};
}

Wide mulAdd(Wide a, Wide b, Wide c) { return a * b + c; }

Wide sqrt(Wide x) {
  Real root = sqrt(x.high);
  Real rest = remainder(x.high, root, root);
  if (x.low)
    rest = rest + *x.low;
  return {root, rest / atLeast(root + root, root->leastNormal())};
}

Wide select(Mask condition, Wide yes, Wide no) {
  Real high = select(condition, yes.high, no.high);
  if (!yes.low && !no.low)
    return high;
  return {high, select(condition, yes.low.value_or(0), no.low.value_or(0))};
}

Wide flipSign(Wide x, Int sign) {
  return {flipSign(x.high, sign), x.low ? Low(flipSign(*x.low, sign)) : std::nullopt};
}

Wide scaled(Wide x, Real power) {
  return {x.high * power, x.low ? Low(*x.low * power) : std::nullopt};
}

Wide wideConstant(const MathSite &site, Constant constant, double factor) {
  double high = site.isF32() ? static_cast<float>(constant.high) : constant.high;
  return {high * factor, Real(((constant.high - high) + constant.low) * factor)};
}

Wide polynomial(const Table &table, Wide x) {
  bool precise = !x->isF32() && !std::empty(table.precise);
  ArrayRef<Constant> all = precise ? ArrayRef(table.precise) : x->variantOf(table);
  ArrayRef<Constant> narrow = all;
  while (any_of(narrow, [](Constant each) { return each.low != 0; }))
    narrow = narrow.drop_front();
  Wide sum = polynomial(narrow, x.high);
  for (Constant each : reverse(all.drop_back(narrow.size()))) {
    Wide higher = sum.low ? sum * x : sum.high * x.high;
    Wide next = twoSum(each.high, higher.high);
    sum = {next.high, plus(next.low, plus(higher.low, Real(each.low)))};
  }
  return sum;
}

} // namespace pleat::formula
