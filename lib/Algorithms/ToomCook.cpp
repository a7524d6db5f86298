#include "Algorithms/ToomCook.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// The coefficients, lowest first, of the polynomial with these roots but for number `left`.
SmallVector<double, 8> expandRoots(ArrayRef<double> roots, size_t left) {
  SmallVector<double, 8> coefficients{1};
  for (auto [number, root] : llvm::enumerate(roots)) {
    if (number == left)
      continue;
    coefficients.insert(coefficients.begin(), 0);
    for (size_t power : llvm::seq(coefficients.size() - 1))
      coefficients[power] -= root * coefficients[power + 1];
  }
  return coefficients;
}

} // namespace

ToomCook::ToomCook(Program &program, bool hasFMA, int64_t outputs, int64_t taps)
    : program(program), hasFMA(hasFMA), outputs(outputs), points{0} {
  // Each list gives small errors, and has so few bits that the data's coefficients are exact.
  static const SmallVector<double> kSizes[] = {{1}, {0.6875, 1.5}, {1, 0.5, 2}};
  for (double size : kSizes[(outputs + taps - 5) / 2])
    points.append({size, -size});
}

const Node *ToomCook::times(double factor, const Node *value) const {
  return factor == 1 ? value
                     : program.apply(arith::MulFOp::getOperationName(),
                                     program.constant(FloatAttr::get(value->type, factor)), value);
}

const Node *ToomCook::addTimes(const Node *sum, double factor, const Node *value) const {
  if (!sum)
    return times(factor, value);
  if (factor == -1)
    return program.apply(arith::SubFOp::getOperationName(), sum, value);
  if (factor == 1 || !hasFMA)
    return program.apply(arith::AddFOp::getOperationName(), sum, times(factor, value));
  return program.apply(math::FmaOp::getOperationName(),
                       {program.constant(FloatAttr::get(value->type, factor)), value, sum});
}

/// The even and the odd terms are summed apart, since opposite points have both sums in common.
const Node *ToomCook::weigh(ArrayRef<double> weights, ArrayRef<const Node *> values) const {
  std::array<const Node *, 2> sums{};
  std::array<double, 2> scales{};
  for (size_t power : llvm::reverse(llvm::seq(weights.size()))) {
    if (weights[power] == 0)
      continue;
    size_t part = (weights.size() - 1 - power) % 2;
    if (!sums[part])
      scales[part] = weights[power];
    sums[part] = addTimes(sums[part], weights[power] / scales[part], values[power]);
  }
  const Node *total = nullptr;
  for (auto [sum, scale] : llvm::zip_equal(sums, scales))
    if (sum)
      total = addTimes(total, scale, sum);
  return total;
}

ToomCook::Line ToomCook::filter(ArrayRef<const Node *> taps) const {
  Line line;
  for (double point : points) {
    SmallVector<double, 8> weights{1};
    for (double other : points)
      weights[0] /= other == point ? 1 : point - other;
    while (weights.size() < taps.size())
      weights.push_back(weights.back() * point);
    line.push_back(weigh(weights, taps));
  }
  line.push_back(taps.back());
  return line;
}

ToomCook::Line ToomCook::data(ArrayRef<const Node *> inputs) const {
  Line line;
  for (size_t number : llvm::seq(inputs.size()))
    line.push_back(weigh(expandRoots(points, number), inputs));
  return line;
}

ToomCook::Line ToomCook::results(ArrayRef<const Node *> products) const {
  Line line;
  for (int64_t power : llvm::seq(outputs)) {
    const Node *sum = power == 0             ? products.front()
                      : power + 1 == outputs ? products.back()
                                             : nullptr;
    for (size_t pair = 1; pair < points.size(); pair += 2)
      sum = addTimes(sum, std::pow(points[pair], power),
                     addTimes(products[pair], power % 2 ? -1 : 1, products[pair + 1]));
    line.push_back(sum);
  }
  return line;
}

} // namespace pleat::schedule
