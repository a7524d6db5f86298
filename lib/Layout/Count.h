#ifndef PLEAT_LAYOUT_COUNT_H
#define PLEAT_LAYOUT_COUNT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace llvm {
class raw_ostream;
} // namespace llvm

namespace pleat {

/// A number of lanes: a polynomial in vscale, which is an unknown integer of at least 1.
///
/// `vector<2x[4]xf32>` has 8·vscale lanes, written `[8]`, and its lane (1, 2) is at `[4] + 2`.
/// Sizes and strides have a single term; only positions need more.
class Count {
public:
  Count(int64_t fixed = 0) {
    if (fixed)
      terms.push_back(fixed);
  }
  /// coefficient · vscale^degree.
  static Count term(int64_t coefficient, unsigned degree);

  bool isFixed() const { return terms.size() <= 1; }
  unsigned getDegree() const { return terms.empty() ? 0 : terms.size() - 1; }
  /// The coefficient of the highest power, which for a fixed count is its value.
  int64_t getCoefficient() const { return terms.empty() ? 0 : terms.back(); }
  bool isSingleTerm() const;
  bool hasNegativeTerm() const;

  int64_t at(int64_t vscale) const {
    int64_t value = 0;
    for (size_t power = terms.size(); power-- > 0;)
      value = value * vscale + terms[power];
    return value;
  }

  /// Divides each term that has the power of `divisor`, a positive single term, rounding down.
  Count quotient(const Count &divisor) const;
  /// The quotient, if `divisor` divides this count at every vscale.
  std::optional<Count> divide(const Count &divisor) const;
  /// Whether this count is known to be at most `other` at every vscale.
  bool isAtMost(const Count &other) const;

  friend Count operator+(const Count &lhs, const Count &rhs);
  friend Count operator-(const Count &lhs, const Count &rhs);
  friend Count operator*(const Count &lhs, const Count &rhs);
  friend bool operator==(const Count &lhs, const Count &rhs) = default;
  friend llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Count &count);
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM looks it up by this name.
  friend llvm::hash_code hash_value(const Count &count) {
    return llvm::hash_combine_range(count.terms);
  }

private:
  void trim();

  /// The coefficient of each power, lowest first, with no trailing zero.
  llvm::SmallVector<int64_t, 2> terms;
};

/// Orders single terms by degree, then by coefficient. A divisor comes before its multiples.
bool growsSlower(const Count &lhs, const Count &rhs);

/// The size of each dimension, outermost first. A scalar has none.
using Shape = llvm::SmallVector<Count, 4>;

Count getLaneCount(llvm::ArrayRef<Count> shape);
/// The distance between neighbours along each dimension, in row-major order.
Shape getStrides(llvm::ArrayRef<Count> shape);
/// The shape of lowest rank with `lanes` lanes. No dimension can scale by more than vscale.
Shape getFlatShape(const Count &lanes);
/// The coordinates of a row-major position.
Shape getCoordinates(Count position, llvm::ArrayRef<Count> shape);

} // namespace pleat

#endif // PLEAT_LAYOUT_COUNT_H
