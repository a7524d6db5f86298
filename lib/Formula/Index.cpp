#include "Formula/Index.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr int64_t kUnbounded = Range::kUnbounded;
constexpr int64_t kAssumedDynamicSize = 1024;
constexpr size_t kMaxExpandedTerms = 8;

int64_t multiplyBounds(int64_t left, int64_t right) {
  int64_t product = 0;
  if (llvm::MulOverflow(left, right, product))
    return (left < 0) == (right < 0) ? kUnbounded : -kUnbounded;
  return std::clamp(product, -kUnbounded, kUnbounded);
}

Range multiplyRanges(Range left, Range right) {
  auto [low, high] =
      std::minmax({multiplyBounds(left.low, right.low), multiplyBounds(left.low, right.high),
                   multiplyBounds(left.high, right.low), multiplyBounds(left.high, right.high)});
  return {low, high};
}

Range addRanges(Range left, Range right) {
  bool noLow = left.low == -kUnbounded || right.low == -kUnbounded;
  bool noHigh = left.high == kUnbounded || right.high == kUnbounded;
  return {noLow ? -kUnbounded : std::clamp(left.low + right.low, -kUnbounded, kUnbounded),
          noHigh ? kUnbounded : std::clamp(left.high + right.high, -kUnbounded, kUnbounded)};
}

Range divideRange(Range range, int64_t divisor) {
  auto divide = [&](int64_t bound) {
    return std::abs(bound) == kUnbounded ? bound : llvm::divideFloorSigned(bound, divisor);
  };
  return {divide(range.low), divide(range.high)};
}

/// Writes `index` as `divisor * whole + rest`, moving all that it can into `whole`.
std::pair<Index, Index> splitMultiples(const Index &index, int64_t divisor) {
  Index whole = llvm::divideFloorSigned(index.getOffset(), divisor);
  for (auto [atom, factor] : index.getTerms())
    if (factor % divisor == 0)
      whole = whole + Index(atom) * (factor / divisor);
  return {whole, index - whole * divisor};
}

// Index arithmetic wraps, as the program's own does.
int64_t wrappingAdd(int64_t left, int64_t right) {
  return static_cast<int64_t>(static_cast<uint64_t>(left) + static_cast<uint64_t>(right));
}

int64_t wrappingMultiply(int64_t left, int64_t right) {
  return static_cast<int64_t>(static_cast<uint64_t>(left) * static_cast<uint64_t>(right));
}

} // namespace

Index operator+(const Index &left, const Index &right) {
  Index sum = wrappingAdd(left.constant, right.constant);
  const auto *l = left.terms.begin(), *r = right.terms.begin();
  while (l != left.terms.end() && r != right.terms.end()) {
    if (l->atom != r->atom) {
      sum.terms.push_back(l->atom->id < r->atom->id ? *l++ : *r++);
      continue;
    }
    if (int64_t factor = wrappingAdd(l->factor, r->factor))
      sum.terms.push_back({l->atom, factor});
    ++l, ++r;
  }
  sum.terms.append(l, left.terms.end());
  sum.terms.append(r, right.terms.end());
  return sum;
}

Index operator*(const Index &index, int64_t factor) {
  Index product = wrappingMultiply(index.constant, factor);
  for (Index::Term term : index.terms)
    if (int64_t scaled = wrappingMultiply(term.factor, factor))
      product.terms.push_back({term.atom, scaled});
  return product;
}

bool Index::operator<(const Index &other) const {
  if (terms == other.terms)
    return constant < other.constant;
  return std::ranges::lexicographical_compare(
      terms, other.terms, {}, [](Term term) { return std::pair(term.atom->id, term.factor); },
      [](Term term) { return std::pair(term.atom->id, term.factor); });
}

std::optional<int64_t> Index::getConstant() const {
  return terms.empty() ? std::optional(constant) : std::nullopt;
}

Range Index::getRange() const {
  if (constant <= -kUnbounded || constant >= kUnbounded)
    return {};
  Range range{constant, constant};
  for (auto [atom, factor] : terms)
    range = addRanges(range, multiplyRanges(atom->range, {factor, factor}));
  return range;
}

bool Index::isMultipleOf(int64_t divisor) const {
  return constant % divisor == 0 &&
         llvm::all_of(terms, [&](Term term) { return term.factor % divisor == 0; });
}

std::optional<int64_t> Index::ratioTo(const Index &divisor) const {
  auto leading = [](const Index &index) {
    return index.terms.empty() ? index.constant : index.terms.front().factor;
  };
  int64_t ratio = leading(divisor) > 0 ? leading(*this) / leading(divisor) : 0;
  return divisor * ratio == *this ? std::optional(ratio) : std::nullopt;
}

bool Index::isMultipleOf(const Index &divisor) const {
  return divisor.terms.empty() ? isMultipleOf(divisor.constant) : ratioTo(divisor).has_value();
}

bool Index::dependsOn(Var var) const {
  return llvm::any_of(terms, [&](Term term) { return llvm::is_contained(term.atom->vars, var); });
}

bool Index::mentions(const Atom *atom) const {
  return llvm::any_of(terms, [&](Term term) {
    return term.atom == atom || term.atom->left.mentions(atom) || term.atom->right.mentions(atom);
  });
}

void Index::collectVars(SmallVectorImpl<Var> &vars) const {
  for (Term term : terms)
    for (Var var : term.atom->vars)
      if (!llvm::is_contained(vars, var))
        vars.push_back(var);
}

std::optional<int64_t> Index::strideOf(Var var) const {
  int64_t stride = 0;
  for (auto [atom, factor] : terms) {
    if (atom == var)
      stride = factor;
    else if (llvm::is_contained(atom->vars, var))
      return std::nullopt;
  }
  return stride;
}

int64_t estimate(const Index &size) {
  if (std::optional<int64_t> known = size.getConstant())
    return *known;
  auto [least, bound] = size.getRange();
  if (bound != kUnbounded)
    return std::max<int64_t>(bound, 1);
  constexpr double kLargest = 0x1p40;
  auto guess = [](const Index &part) { return static_cast<double>(estimate(part)); };
  auto total = static_cast<double>(size.getOffset());
  for (auto [atom, factor] : size.getTerms()) {
    auto usual = static_cast<double>(atom->range.high != kUnbounded
                                         ? atom->range.high
                                         : std::max(atom->range.low, kAssumedDynamicSize));
    if (atom->kind == Atom::Product)
      usual = guess(atom->left) * guess(atom->right);
    else if (atom->kind == Atom::Quotient)
      usual = std::floor(guess(atom->left) / guess(atom->right));
    else if (atom->kind == Atom::Minimum)
      usual = std::min(guess(atom->left), guess(atom->right));
    else if (atom->kind == Atom::Maximum)
      usual = std::max(guess(atom->left), guess(atom->right));
    total += usual * static_cast<double>(factor);
  }
  // Nothing is known of a difference of unknown sizes.
  return std::max(least, total < 1 ? kAssumedDynamicSize
                                   : static_cast<int64_t>(std::min(total, kLargest)));
}

Atom &IndexSpace::makeAtom(Atom::Kind kind, Range range) {
  return atoms.emplace_back(
      Atom{.kind = kind, .id = static_cast<unsigned>(atoms.size()), .range = range});
}

Var IndexSpace::makeLoop(const Index &extent, StringRef name) {
  Atom &loop = makeAtom(Atom::Loop, {0, std::max<int64_t>((extent - 1).getRange().high, 0)});
  loop.extent = extent;
  loop.name = name;
  loop.vars = {&loop};
  return &loop;
}

Index IndexSpace::makeSymbol(Value value, Range range) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return *known;
  const Atom *&symbol = symbols[value];
  if (!symbol) {
    Atom &fresh = makeAtom(Atom::Symbol, range);
    fresh.value = value;
    symbol = &fresh;
  }
  return symbol;
}

void IndexSpace::forgetValuesIn(Region &region) {
  for (auto [value, symbol] : llvm::make_early_inc_range(symbols))
    if (Value key = value; region.isAncestor(key.getParentRegion()))
      symbols.erase(key);
}

const Atom *IndexSpace::intern(Atom::Kind kind, const Index &left, const Index &right,
                               Range range) {
  const Atom *&compound = compounds[{kind, left, right}];
  if (!compound) {
    Atom &fresh = makeAtom(kind, range);
    fresh.left = left;
    fresh.right = right;
    left.collectVars(fresh.vars);
    right.collectVars(fresh.vars);
    compound = &fresh;
  }
  return compound;
}

Index IndexSpace::multiply(const Index &left, const Index &right) {
  // Multiplied out, each further sum of sizes would double the terms. So a long one is an atom.
  auto condense = [&](const Index &index, const Index &other) {
    Index sizes;
    int64_t unit = 0;
    for (auto [atom, factor] : index.getTerms()) {
      if (atom->vars.empty() && llvm::isInt<62>(factor)) {
        sizes = sizes + Index(atom) * factor;
        unit = std::gcd(unit, factor);
      }
    }
    if (sizes.getTerms().size() <= kMaxExpandedTerms || other.getConstant())
      return index;
    Index part = floorDiv(sizes, unit);
    return index - sizes + Index(intern(Atom::Product, 1, part, part.getRange())) * unit;
  };
  Index first = condense(left, right), second = condense(right, left);
  Index product = first * second.getOffset() + (second - second.getOffset()) * first.getOffset();
  for (Index::Term l : first.getTerms()) {
    for (Index::Term r : second.getTerms()) {
      auto [early, late] =
          std::minmax(l.atom, r.atom, [](const Atom *a, const Atom *b) { return a->id < b->id; });
      Index atom = intern(Atom::Product, early, late, multiplyRanges(early->range, late->range));
      product = product + atom * l.factor * r.factor;
    }
  }
  return product;
}

Index IndexSpace::floorDiv(const Index &index, int64_t divisor) {
  assert(divisor > 0);
  auto [whole, rest] = splitMultiples(index, divisor);
  Range range = divideRange(rest.getRange(), divisor);
  if (range.low == range.high)
    return whole + range.low;

  // (4a + b) / 12 is a / 3, when b stays under 4.
  for (Index::Term term : rest.getTerms()) {
    int64_t common = std::gcd(term.factor % divisor, divisor);
    auto [coarse, fine] = splitMultiples(rest, common);
    Range fineRange = fine.getRange();
    if (common > 1 && fineRange.low >= 0 && fineRange.high < common)
      return whole + floorDiv(coarse, divisor / common);
  }

  // (a / 4) / 3 is a / 12.
  if (rest.getTerms().size() == 1) {
    auto [atom, factor] = rest.getTerms().front();
    int64_t inner = atom->right.getOffset(), combined = 0;
    if (atom->kind == Atom::Quotient && factor == 1 && !llvm::MulOverflow(inner, divisor, combined))
      return whole + floorDiv(atom->left + rest.getOffset() * inner, combined);
  }
  return whole + intern(Atom::Quotient, rest, divisor, range);
}

Index IndexSpace::min(const Index &left, const Index &right) {
  Range difference = (left - right).getRange(), l = left.getRange(), r = right.getRange();
  if (difference.high <= 0)
    return left;
  if (difference.low >= 0)
    return right;
  return intern(Atom::Minimum, left, right, {std::min(l.low, r.low), std::min(l.high, r.high)});
}

Index IndexSpace::max(const Index &left, const Index &right) {
  Range difference = (left - right).getRange(), l = left.getRange(), r = right.getRange();
  if (difference.low >= 0)
    return left;
  if (difference.high <= 0)
    return right;
  return intern(Atom::Maximum, left, right, {std::max(l.low, r.low), std::max(l.high, r.high)});
}

Span IndexSpace::spanAt(const Index &origin, const Axis &axis) {
  if (axis.extent.isMultipleOf(axis.step))
    return {origin, axis.step};
  // What divides both keeps dividing the lesser.
  Index rest = axis.extent - origin;
  int64_t unit = std::gcd(axis.step.getConstant().value_or(1), rest.getOffset());
  for (const Index::Term &term : rest.getTerms())
    unit = std::gcd(unit, term.factor);
  return {origin, min(floorDiv(axis.step, unit), floorDiv(rest, unit)) * unit};
}

Index IndexSpace::substitute(const Index &index, const Substitution &substitution) {
  Index result = index.getOffset();
  for (auto [atom, factor] : index.getTerms()) {
    Index replacement = atom;
    if (llvm::any_of(atom->vars, [&](Var var) { return substitution.contains(var); })) {
      if (atom->kind == Atom::Loop)
        replacement = substitution.at(atom);
      else if (atom->kind == Atom::Quotient)
        replacement = floorDiv(substitute(atom->left, substitution), atom->right.getOffset());
      else
        replacement =
            multiply(substitute(atom->left, substitution), substitute(atom->right, substitution));
    }
    result = result + replacement * factor;
  }
  return result;
}

std::optional<Index> IndexSpace::slope(const Index &index, Var var) {
  Index total;
  for (auto [atom, factor] : index.getTerms()) {
    if (atom == var)
      total = total + factor;
    if (atom == var || !llvm::is_contained(atom->vars, var))
      continue;
    bool inLeft = atom->left.dependsOn(var);
    if (atom->kind == Atom::Quotient || inLeft == atom->right.dependsOn(var))
      return std::nullopt;
    std::optional<Index> inner = slope(inLeft ? atom->left : atom->right, var);
    if (!inner)
      return std::nullopt;
    total = total + multiply(*inner, inLeft ? atom->right : atom->left) * factor;
  }
  return total;
}

std::optional<Index> IndexSpace::fromAffine(AffineExpr expr, ArrayRef<Index> dims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Index> left = fromAffine(binary.getLHS(), dims);
  std::optional<Index> right = fromAffine(binary.getRHS(), dims);
  if (!left || !right)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return *left + *right;
  if (expr.getKind() == AffineExprKind::Mul)
    return multiply(*left, *right);
  int64_t divisor = right->getConstant().value_or(0);
  if (divisor <= 0)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Mod)
    return mod(*left, divisor);
  return expr.getKind() == AffineExprKind::FloorDiv ? floorDiv(*left, divisor)
                                                    : ceilDiv(*left, divisor);
}

} // namespace pleat::schedule
