// What a machine can do with the lanes of its registers, and at what cost.

#ifndef PLEAT_TARGET_VECTORUNIT_H
#define PLEAT_TARGET_VECTORUNIT_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <map>
#include <vector>

namespace pleat {

/// The cost of one ordinary instruction. Dearer ones take more of the machine's throughput.
constexpr int kInstructionCost = 10;

/// Which lanes of the inputs a and b a shuffle can give, in each block of the register.
enum class ShufflePattern : uint8_t {
  Blend,          ///< a0 b1 b2 a3: each lane stays, and comes from either input
  Permute,        ///< a3 a0 a0 a2: any lanes of one input
  Permute2,       ///< b3 a0 b0 a2: any lanes of both
  Halves,         ///< a3 a0 b0 b2: any lanes of a, then as many of b
  Zip,            ///< a0 b0 a1 b1, or a2 b2 a3 b3
  Unzip,          ///< a0 a2 b0 b2, or a1 a3 b1 b3
  Transpose,      ///< a0 b0 a2 b2, or a1 b1 a3 b3
  Align,          ///< a1 a2 a3 b0: a window on both
  Reverse,        ///< a3 a2 a1 a0
  Broadcast,      ///< a2 a2 a2 a2
  BroadcastFirst, ///< a0 a0 a0 a0
  Insert,         ///< a0 a1 b3 a3: one lane is replaced
  LoadBroadcast,  ///< a broadcast that is part of a load
  LoadInsert,     ///< an insertion that is part of a load
};

struct BitRange {
  int least;
  int most;
  bool contains(int64_t bits) const { return least <= bits && bits <= most; }
};

/// A family of instructions that differ only in the sizes of their lanes and registers.
struct ShuffleInstruction {
  llvm::StringLiteral name;
  /// The LLVM feature that provides it.
  llvm::StringLiteral feature;
  ShufflePattern pattern;
  BitRange laneBits;
  BitRange registerBits;
  /// No lane leaves its block.
  int blockBits;
  /// Whether all blocks must be shuffled alike.
  bool repeats;
  int cost;
  /// What it costs to fetch its mask, paid once for each distinct mask.
  int maskCost;
  /// What it costs more if it takes an input from memory.
  int foldCost = 0;
};

struct VectorUnit {
  /// Makes the table of a CPU, given a test for LLVM features.
  static VectorUnit x86(llvm::function_ref<bool(llvm::StringRef)> has);
  static VectorUnit neon();
  static VectorUnit sve();
  static VectorUnit riscv();
  static VectorUnit spirv();

  std::vector<ShuffleInstruction> shuffles;
  /// Narrower vectors lie in the low lanes of a register of this size.
  int narrowestBits = 128;
  /// Shuffles are cheapest within blocks of this size.
  int blockBits = 128;
  /// The most lanes that a register has, however narrow they are.
  int maxLanes = 64;
  int loadCost = kInstructionCost;
  int storeCost = kInstructionCost;
  /// For an access at an offset that is no multiple of its size. It is more likely to span two
  /// cache lines, and cannot be paired with another.
  int oddOffsetCost = 1;
  /// A narrower load reaches a vector register only by way of a general one.
  int narrowestLoadBits = 8;
  /// Whether a shuffle can take one input straight from memory.
  bool foldsLoads = false;
  /// Whether the back end merges shuffles that follow one another, and lowers the result anew.
  bool mergesShuffles = true;
  /// One load or store can spread records of up to this many fields over as many registers.
  int maxFields = 1;
  /// The LLVM intrinsic that repeats one block throughout a scalable register. Empty if there is
  /// none.
  llvm::StringRef repeatBlock;
  /// The one that picks 16 bytes from 16 by their indices. Empty if there is none.
  llvm::StringRef byteLookup;
  /// By the bits of a register, the one that does so in each 16 bytes of it.
  std::map<int, llvm::StringRef> blockLookups;
  /// The one that picks 16 floats from 16 by the low bits of their indices. Empty if there is none.
  llvm::StringRef floatLookup;
};

} // namespace pleat

#endif // PLEAT_TARGET_VECTORUNIT_H
