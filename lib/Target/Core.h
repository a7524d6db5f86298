// How fast one core of a CPU multiplies and moves data. The costs of plans come from here.

#ifndef PLEAT_LIB_TARGET_CORE_H
#define PLEAT_LIB_TARGET_CORE_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <vector>

namespace pleat {

/// The elements of an operand.
struct NumberKind {
  enum Kind : uint8_t { Signed, Unsigned, Float };
  Kind kind;
  int bits;
};

/// Which elements an instruction multiplies.
enum class MultiplyShape : uint8_t {
  Lanes,  ///< Each lane by the same lane.
  ByLane, ///< Each lane by one that a last operand names.
  Blocks, ///< Two rows by two columns, each of two lanes, into four sums.
  Outer,  ///< Each lane by each, into a square tile.
};

constexpr int kAnyRegister = 0, kScalableRegister = -1;

/// An instruction that adds products to sums. Where its factors are narrower than its sums, each
/// lane adds as many neighbouring products as fit it.
struct MultiplyInstruction {
  llvm::StringLiteral name;
  /// The LLVM feature that provides it.
  llvm::StringLiteral feature;
  NumberKind first, second;
  int sumBits;
  /// Or `kAnyRegister`, or `kScalableRegister`.
  int registerBits;
  MultiplyShape shape;
  /// Whether the sum so far is its first operand. Otherwise an addition follows.
  bool accumulates;
  /// If not 0, each pair of products is added in this many bits, and saturates there.
  int saturatesAt;
  /// The turns at a multiplier that it takes, with the instructions that must follow it.
  double cost;
  /// Empty if LLVM selects it from plain arithmetic.
  llvm::StringLiteral intrinsic;

  int countFields() const { return sumBits / first.bits; }
};

struct Core {
  /// Makes the table of a CPU, given a test for its LLVM features.
  static Core x86(llvm::function_ref<bool(llvm::StringRef)> has);
  static Core arm(llvm::function_ref<bool(llvm::StringRef)> has);
  static Core riscv();

  std::vector<MultiplyInstruction> multiplies;

  /// What starts in one cycle: instructions of any kind, and those on whole registers.
  double instructions = 4, vectorOps = 2.5, multipliers = 2, loads = 2, stores = 1;
  /// The cycles from one multiply-add to the next on the same sum.
  double latency = 4;
  /// The instructions that a core looks ahead, and so can overlap.
  double window = 200;
  /// The cycles of a store under a mask.
  double maskedStore = 2;

  /// The share of the last cache that one core can count on.
  int64_t l3Bytes = 4 << 20;
  /// The bytes that a cycle brings from each level.
  double l2Rate = 32, l3Rate = 12, memoryRate = 5;

  /// Whether one core gets much more from the far caches if the code prefetches what it will load,
  /// or store.
  bool prefetchesLoads = false, prefetchesStores = false;

  /// The least work that is worth handing to a thread, which takes a few microseconds.
  int64_t pieceCycles = 16'000;
};

} // namespace pleat

#endif // PLEAT_LIB_TARGET_CORE_H
