// Finds how little of a narrow factor's formula needs to be stored. For GGUF's Q4_K,
//
//     d * scale * code - dmin * offset
//
// that is 4 bits of `code` for each element, a byte each of `scale` and `offset` for 32 of them,
// and an f16 each of `d` and `dmin` for 256. It does not matter where those bits lie in the source.

#ifndef PLEAT_LIB_ANALYSIS_CODES_H
#define PLEAT_LIB_ANALYSIS_CODES_H

#include "Formula/Stage.h"

namespace pleat::schedule {

constexpr int kWordBits = 32, kWordBytes = 4;
/// The most bits of a code that shares a word with others, and of one that may be looked up.
constexpr int kMostPackedBits = 8, kLookupBits = 4;

/// The signed values of an integer: `least`, plus a number of so many `bits`.
struct Interval {
  int64_t least = 0, most = 0;
  int bits = 0;
};
Interval intervalOf(const Node *integer);

/// A part of a formula that is stored, in the type `stored`.
struct Field {
  const Node *value;
  mlir::Type stored;
  /// So many neighbouring groups have one value.
  int64_t groups = 1;
};

/// A formula of the loop `within` a group, of the loop of the groups, and of others.
struct CodedFactor {
  const Node *formula;
  /// All that varies within a group follows from this.
  Field code;
  /// Set if it is an integer of at most `kMostPackedBits`.
  std::optional<Interval> packed;
  /// If set, a byte that follows from the code's `kLookupBits` alone.
  const Node *lookup = nullptr;
  /// The rest, which the elements of a group share.
  llvm::SmallVector<Field> shared;
  /// For each element.
  double bits = 0;

  const Node *getNumber() const { return lookup ? lookup : code.value; }
};

/// Moves arithmetic on floats that are small whole numbers to `i32`, where that is exact.
const Node *exposeIntegers(Program &program, const Node *formula, Var group, Var within);

std::optional<CodedFactor> findCodes(Program &program, const Node *formula, Var group, Var within,
                                     bool mayLookUp);

/// `scale * number + offset`, of which only the integer `number` varies within a group.
struct Linear {
  const Node *number;
  /// Null for 1 and for 0.
  const Node *scale = nullptr, *offset = nullptr;
};

/// With no `number` given, it is the first integer that is met.
std::optional<Linear> findLinear(Program &program, const Node *formula, Var within,
                                 const Node *number = nullptr);

/// An integer in another width, with the same signed value if that fits.
const Node *resizeInteger(Program &program, const Node *integer, mlir::Type type);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_CODES_H
