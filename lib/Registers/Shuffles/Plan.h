// A movement of lanes as the shuffle planner sees it: numbers in registers and in memory.

#ifndef PLEAT_REGISTERS_SHUFFLES_PLAN_H
#define PLEAT_REGISTERS_SHUFFLES_PLAN_H

#include "Registers/Shuffles/Selector.h"

#include <memory>

namespace pleat::registers {

/// The number of the element in each lane of a register, or `kAny`.
using Content = llvm::SmallVector<int, 16>;

/// Elements with consecutive numbers that lie side by side in memory. Nothing else may be read.
struct Stretch {
  int begin;
  int end;
};

struct Problem {
  int laneBits;
  /// The lanes of the widest register.
  int lanes;
  /// Lane l of input r holds element r * lanes + l, unless it repeats an earlier lane.
  std::vector<Content> inputs;
  /// In increasing order, after the elements of the inputs.
  std::vector<Stretch> memory;
  std::vector<Content> wanted;
};

/// One machine instruction, or an input. Every register is a power of two of lanes wide, and where
/// one of another width is needed, its low lanes serve at no cost.
struct Step {
  enum class Kind : uint8_t { Input, Load, Shuffle };

  Kind kind;
  int lanes;
  /// An input's number, a load's first element, or the step that is a shuffle's first input.
  int first;
  /// A shuffle's other input, or `kAny`.
  int second = kAny;
  /// A load reads `lanes` records of `fields` elements, and keeps element `field` of each.
  int fields = 1;
  int field = 0;
  const ShuffleInstruction *instruction = nullptr;
  Mask mask;

  /// Whether this is a shuffle that the machine performs as part of a load.
  bool isPartOfLoad() const {
    return instruction && (instruction->pattern == ShufflePattern::LoadBroadcast ||
                           instruction->pattern == ShufflePattern::LoadInsert);
  }
};

struct ShufflePlan {
  std::vector<Step> steps;
  /// The step that gives each wanted register, or `kAny` if no lane of it matters.
  std::vector<int> results;
  int cost = 0;

  /// Runs the plan on the elements' numbers. Says whether it gives every wanted lane, and reads
  /// nothing outside the problem's memory.
  bool solves(const Problem &problem) const;
  /// Those that are not part of a load.
  int countShuffles() const;
  /// For each step, whether it is a shuffle that could be merged with one that uses it, as the two
  /// together read no more than two registers.
  std::vector<bool> findMergeable() const;
};

/// Finds cheap plans for one machine, and remembers them.
class ShufflePlanner {
public:
  explicit ShufflePlanner(const VectorUnit &unit) : unit(unit) {}

  /// The plan has been checked with `solves`, and lives as long as the planner.
  const ShufflePlan &plan(const Problem &problem);
  Selector &getSelector(int laneBits);

private:
  const VectorUnit &unit;
  std::map<int, Selector> selectors;
  llvm::StringMap<ShufflePlan> plans;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_SHUFFLES_PLAN_H
