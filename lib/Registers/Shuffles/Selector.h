// Chooses the instructions for one shuffle of two registers, from the target's table.

#ifndef PLEAT_REGISTERS_SHUFFLES_SELECTOR_H
#define PLEAT_REGISTERS_SHUFFLES_SELECTOR_H

#include "Target/VectorUnit.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

#include <array>
#include <map>
#include <optional>

namespace pleat::registers {

/// A lane whose content does not matter.
constexpr int kAny = -1;

/// For each of the n lanes of a result: a lane of the first input, n plus a lane of the second, or
/// `kAny`. n is a power of two.
using Mask = llvm::SmallVector<int, 16>;

/// The same shuffle on lanes twice as wide, if there is one.
std::optional<Mask> widenLanes(llvm::ArrayRef<int> mask);

/// A key under which a list of numbers can be remembered.
inline llvm::StringRef asKey(llvm::ArrayRef<int> numbers) {
  return {reinterpret_cast<const char *>(numbers.data()), numbers.size() * sizeof(int)};
}

/// Instructions that together perform a shuffle. Registers 0 and 1 are its inputs, and each step
/// defines the next one.
struct Recipe {
  struct Step {
    const ShuffleInstruction *instruction;
    int first;
    int second;
    Mask mask;
  };
  llvm::SmallVector<Step, 1> steps;
  int result = 0;
  int cost = 0;
};

/// Two single instructions that between them keep every lane of two registers, such as the low and
/// the high zip. In terms of a lane's position, they trade a bit of the register number for a bit
/// of the lane number.
struct Exchange {
  std::array<Mask, 2> masks;
  int cost;
};

class Selector {
public:
  Selector(const VectorUnit &unit, int laneBits) : unit(unit), laneBits(laneBits) {}

  /// The cheapest way found to perform `mask`, which fills at least the narrowest register.
  const Recipe &select(llvm::ArrayRef<int> mask);
  /// The exchanges of registers with `lanes` lanes, cheapest first.
  llvm::ArrayRef<Exchange> getExchanges(int lanes);
  /// The instruction of a `pattern` that puts `run` lanes of memory in a register of `lanes`.
  const ShuffleInstruction *findLoad(ShufflePattern pattern, int run, int lanes) const;

  int getNarrowestLanes() const { return std::max(1, unit.narrowestBits / laneBits); }
  int getBlockLanes() const { return std::max(1, unit.blockBits / laneBits); }

  const VectorUnit &unit;
  const int laneBits;

private:
  class Search;

  /// The cheapest single instruction that performs `mask`, or null.
  const ShuffleInstruction *match(llvm::ArrayRef<int> mask) const;

  llvm::StringMap<Recipe> recipes;
  std::map<int, std::vector<Exchange>> exchanges;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_SHUFFLES_SELECTOR_H
