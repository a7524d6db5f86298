#ifndef PLEAT_LAYOUT_INDEXMAP_H
#define PLEAT_LAYOUT_INDEXMAP_H

#include "Layout/Count.h"

#include <vector>

namespace pleat {

/// One digit of a mixed-radix counter: it takes `extent` values, each `stride` lanes further on.
struct Digit {
  Count extent;
  Count stride;
  friend bool operator==(const Digit &lhs, const Digit &rhs) = default;
};

/// Says, for each lane of a result, which source lane it holds. Lanes are numbered in row-major
/// order, and several sources are laid end to end, so a map knows nothing of shapes.
///
///   2x3 -> 6, or any other reshape     strided [6 by 1]
///   transpose of 2x3                   strided [3 by 1, 2 by 3]      0 3 1 4 2 5
///   row 1 of 2x3, repeated twice       strided [2 by 0, 3 by 1] offset 3
///   interleave of two [4]              strided [[4] by 1, 2 by [4]]
///   a reversal                         table [3, 2, 1, 0]
///
/// Every constructor returns the normal form: digits, coalesced and with no extent of 1, wherever
/// they exist, and otherwise a table. So two such maps are equal exactly if they are the same
/// function. The third form, a patch, stands for an insertion that is too large for a table.
class IndexMap {
public:
  enum class Form : uint8_t { Strided, Table, Patch };

  /// A table's entry for a lane that holds poison.
  static constexpr int64_t poison = -1;
  /// No operation turns a map of more lanes into a table, so that cost does not follow size.
  static constexpr int64_t maxTableSize = 4096;

  static IndexMap identity(const Count &size) { return strided({{size, 1}}); }
  /// `digits` are outermost first. Extents and strides are single terms, and not negative.
  static IndexMap strided(llvm::ArrayRef<Digit> digits, const Count &offset = 0);
  static IndexMap table(std::vector<int64_t> entries);
  /// Reads a value and then a destination of `size` lanes. Lane i of the value replaces lane
  /// place(i) of the destination; `place` is strided and increasing.
  static IndexMap insertion(const IndexMap &place, const Count &size);
  /// The lanes of each of `parts` in turn, if that is strided and they all have the same digits.
  static std::optional<IndexMap> concatenate(llvm::ArrayRef<IndexMap> parts);

  Form getForm() const { return form; }
  bool isStrided() const { return form == Form::Strided; }
  /// The number of result lanes.
  const Count &getSize() const { return size; }
  /// The digits and offset of a strided map, or those of a patch's place.
  llvm::ArrayRef<Digit> getDigits() const { return digits; }
  const Count &getOffset() const { return offset; }
  /// Whether the map is the same at every vscale.
  bool isFixed() const;
  /// Whether the map is fixed and has at most `maxTableSize` lanes.
  bool isSmall() const { return isFixed() && size.getCoefficient() <= maxTableSize; }
  bool isIdentity() const { return isStrided() && *this == identity(size); }
  bool hasPoison() const;
  /// One past the highest source lane that is read.
  Count getReach() const;

  /// The source lane that result lane `lane` holds, or `poison`.
  int64_t at(int64_t lane, int64_t vscale = 1) const;
  /// `at` of every lane.
  std::vector<int64_t> tabulate(int64_t vscale = 1) const;

  /// The map of applying this one to the result of `inner`: lane i holds inner(this(i)). Fails
  /// only where that needs a table, and this map is not small or `inner` is not fixed.
  std::optional<IndexMap> after(const IndexMap &inner) const;
  /// The inverse, if the map is a permutation.
  std::optional<IndexMap> invert() const;

  struct Repeats;
  /// Splits off the repetition of lanes. Fails on a patch and on poison.
  std::optional<Repeats> splitRepeats() const;

  friend bool operator==(const IndexMap &lhs, const IndexMap &rhs) = default;
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM looks it up by this name.
  friend llvm::hash_code hash_value(const IndexMap &map);
  friend llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const IndexMap &map);

private:
  IndexMap() = default;
  std::optional<IndexMap> afterStrided(const IndexMap &inner) const;
  std::optional<IndexMap> afterPatch(const IndexMap &inner) const;
  int64_t patchAt(int64_t lane, int64_t vscale) const;

  Form form = Form::Strided;
  Count size;
  Count offset;
  llvm::SmallVector<Digit, 2> digits;
  std::vector<int64_t> entries;
};

/// A map as `spread.after(distinct)`: `distinct` takes lanes in the order in which they first
/// appear, and `spread` copies them into place.
struct IndexMap::Repeats {
  IndexMap distinct;
  IndexMap spread;
};

} // namespace pleat

#endif // PLEAT_LAYOUT_INDEXMAP_H
