#include "Layout/Count.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <string>
#include <utility>

namespace pleat {

Count Count::term(int64_t coefficient, unsigned degree) {
  Count count;
  count.terms.resize(degree + 1);
  count.terms.back() = coefficient;
  count.trim();
  return count;
}

void Count::trim() {
  while (!terms.empty() && terms.back() == 0)
    terms.pop_back();
}

bool Count::isSingleTerm() const {
  return llvm::count_if(terms, [](int64_t term) { return term != 0; }) <= 1;
}

bool Count::hasNegativeTerm() const {
  return llvm::any_of(terms, [](int64_t term) { return term < 0; });
}

Count Count::quotient(const Count &divisor) const {
  Count result;
  for (size_t power = divisor.getDegree(); power < terms.size(); ++power)
    result.terms.push_back(terms[power] / divisor.getCoefficient());
  result.trim();
  return result;
}

std::optional<Count> Count::divide(const Count &divisor) const {
  if (divisor == 0)
    return std::nullopt;
  Count result = quotient(divisor);
  if (result * divisor != *this)
    return std::nullopt;
  return result;
}

bool Count::isAtMost(const Count &other) const {
  // A higher power is never smaller than a lower one, so its surplus covers their deficit.
  Count difference = other - *this;
  int64_t surplus = 0;
  for (int64_t term : llvm::reverse(difference.terms)) {
    surplus += term;
    if (surplus < 0)
      return false;
  }
  return true;
}

Count operator+(const Count &lhs, const Count &rhs) {
  Count sum = lhs;
  sum.terms.resize(std::max(lhs.terms.size(), rhs.terms.size()));
  for (size_t power = 0; power < rhs.terms.size(); ++power)
    sum.terms[power] += rhs.terms[power];
  sum.trim();
  return sum;
}

Count operator-(const Count &lhs, const Count &rhs) { return lhs + rhs * -1; }

Count operator*(const Count &lhs, const Count &rhs) {
  if (lhs.isFixed() && rhs.isFixed())
    return lhs.getCoefficient() * rhs.getCoefficient();
  Count product;
  product.terms.resize(lhs.terms.size() + rhs.terms.size());
  for (size_t i = 0; i < lhs.terms.size(); ++i)
    for (size_t j = 0; j < rhs.terms.size(); ++j)
      product.terms[i + j] += lhs.terms[i] * rhs.terms[j];
  product.trim();
  return product;
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Count &count) {
  if (count == 0)
    return os << 0;
  llvm::ListSeparator plus(" + ");
  for (size_t power = count.terms.size(); power-- > 0;)
    if (count.terms[power])
      os << plus << std::string(power, '[') << count.terms[power] << std::string(power, ']');
  return os;
}

bool growsSlower(const Count &lhs, const Count &rhs) {
  return std::pair(lhs.getDegree(), lhs.getCoefficient()) <
         std::pair(rhs.getDegree(), rhs.getCoefficient());
}

Count getLaneCount(llvm::ArrayRef<Count> shape) {
  Count lanes = 1;
  for (const Count &size : shape)
    lanes = lanes * size;
  return lanes;
}

Shape getStrides(llvm::ArrayRef<Count> shape) {
  Shape strides(shape.size(), Count(1));
  for (size_t dim = shape.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

Shape getFlatShape(const Count &lanes) {
  if (lanes.isFixed())
    return lanes == 1 ? Shape() : Shape{lanes};
  Shape shape(lanes.getDegree(), Count::term(1, 1));
  shape.back() = Count::term(lanes.getCoefficient(), 1);
  return shape;
}

Shape getCoordinates(Count position, llvm::ArrayRef<Count> shape) {
  Shape coordinates;
  for (const Count &stride : getStrides(shape)) {
    coordinates.push_back(position.quotient(stride));
    position = position - coordinates.back() * stride;
  }
  return coordinates;
}

} // namespace pleat
