#include "Registers/Shuffles/Selector.h"
#include "Support/Sorting.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace pleat::registers {
namespace {

using enum ShufflePattern;

/// What LLVM does where the machine has no fitting shuffle.
constexpr ShuffleInstruction kByLanes{"lane by lane", "", Permute2, {}, {}, 0, false, 100, 0};

/// A mask is shared by several shuffles more often than not.
int priceOf(const ShuffleInstruction &instruction) {
  return instruction.cost + instruction.maskCost / 2;
}

template <typename Predicate>
bool allLanes(ArrayRef<int> mask, Predicate holds) {
  for (int lane = 0, lanes = mask.size(); lane < lanes; ++lane)
    if (mask[lane] != kAny && !holds(lane, mask[lane]))
      return false;
  return true;
}

bool readsOneInput(ArrayRef<int> mask) {
  int lanes = mask.size();
  return allLanes(mask, [&](int, int from) { return from < lanes; }) ||
         allLanes(mask, [&](int, int from) { return from >= lanes; });
}

/// The entry of a mask of a pattern that has no freedom but its `variant`.
int fixedEntry(ShufflePattern pattern, int variant, int lane, int lanes, int block) {
  int within = lane & (block - 1);
  int start = lane - within;
  auto inJoinedBlocks = [&](int at) {
    return at < block ? start + at : lanes + start + at - block;
  };
  switch (pattern) {
  case Zip:
    return lane % 2 * lanes + start + variant * block / 2 + within / 2;
  case Unzip:
    return inJoinedBlocks(2 * within + variant);
  case Transpose:
    return lane % 2 * lanes + (lane & ~1) + variant;
  default:
    return inJoinedBlocks(within + variant);
  }
}

bool repeatsInEachBlock(ArrayRef<int> mask, int block) {
  Mask common(block, kAny);
  return allLanes(mask, [&](int lane, int from) {
    int relative = from & (static_cast<int>(mask.size()) | (block - 1));
    int before = std::exchange(common[lane & (block - 1)], relative);
    return before == kAny || before == relative;
  });
}

bool fits(const ShuffleInstruction &instruction, ArrayRef<int> mask, int block) {
  int lanes = mask.size();
  bool oneInput = readsOneInput(mask);
  // Either input may come first, and one may serve as both. `bits` says what must be as expected.
  auto follows = [&](int bits, auto expected) {
    bits &= oneInput ? lanes - 1 : ~0;
    return any_of(std::array{0, lanes}, [&](int swap) {
      return allLanes(mask,
                      [&](int lane, int from) { return !((from ^ swap ^ expected(lane)) & bits); });
    });
  };
  auto someVariant = [&](int first, int end) {
    return any_of(seq(first, end), [&](int variant) {
      return follows(~0, [&](int lane) {
        return fixedEntry(instruction.pattern, variant, lane, lanes, block);
      });
    });
  };
  auto same = [](int lane) { return lane; };
  int blockNumber = lanes - block;
  switch (instruction.pattern) {
  case Blend:
    return follows(lanes - 1, same);
  case Permute:
    return oneInput && follows(blockNumber, same);
  case Permute2:
    return follows(blockNumber, same);
  case Halves:
    return follows(blockNumber | lanes,
                   [&](int lane) { return lane & block / 2 ? lanes + lane : lane; });
  case Zip:
  case Unzip:
  case Transpose:
    return someVariant(0, 2);
  case Align:
    return someVariant(1, block);
  case Reverse:
    return oneInput && follows(~0, [&](int lane) { return lane ^ (block - 1); });
  case Broadcast:
    return oneInput && follows(~0, [from = *max_element(mask)](int) { return from; });
  case BroadcastFirst:
    return oneInput && follows(~0, [](int) { return 0; });
  case Insert:
    return any_of(std::array{0, lanes}, [&](int base) {
      int replaced = 0;
      return allLanes(mask,
                      [&](int lane, int from) { return from == base + lane || ++replaced == 1; });
    });
  case LoadBroadcast:
  case LoadInsert:
    return false;
  }
  llvm_unreachable("every pattern is handled");
}

/// `mask` on lanes that are `factor` times narrower.
Mask splitLanes(ArrayRef<int> mask, int factor) {
  Mask split;
  for (int from : mask)
    for (int part = 0; part < factor; ++part)
      split.push_back(from == kAny ? kAny : from * factor + part);
  return split;
}

} // namespace

std::optional<Mask> widenLanes(ArrayRef<int> mask) {
  if (mask.size() < 2)
    return std::nullopt;
  Mask wide(mask.size() / 2, kAny);
  bool isPossible = allLanes(mask, [&](int lane, int from) {
    int before = std::exchange(wide[lane / 2], from / 2);
    return from % 2 == lane % 2 && (before == kAny || before == from / 2);
  });
  return isPossible ? std::optional(wide) : std::nullopt;
}

const ShuffleInstruction *Selector::match(ArrayRef<int> mask) const {
  const ShuffleInstruction *best = nullptr;
  int registerBits = static_cast<int>(mask.size()) * laneBits;
  for (std::optional<Mask> wide = Mask(mask); wide && wide->size() > 1; wide = widenLanes(*wide)) {
    int bits = registerBits / static_cast<int>(wide->size());
    for (const ShuffleInstruction &instruction : unit.shuffles) {
      if (!instruction.laneBits.contains(bits) ||
          !instruction.registerBits.contains(registerBits) ||
          (best && priceOf(*best) <= priceOf(instruction)))
        continue;
      int block = std::min(instruction.blockBits, registerBits) / bits;
      if (block > 1 && fits(instruction, *wide, block) &&
          (!instruction.repeats || repeatsInEachBlock(*wide, block)))
        best = &instruction;
    }
  }
  return best;
}

/// Tries ways to write a shuffle as simpler ones. Each makes progress, so the recursion ends: it
/// leaves fewer inputs, fewer lanes, or no lane that changes block.
class Selector::Search {
public:
  Search(Selector &selector, ArrayRef<int> mask)
      : selector(selector), mask(mask), lanes(mask.size()),
        block(std::min(lanes, selector.getBlockLanes())) {}

  Recipe run() {
    for (int input : {0, 1})
      if (allLanes(mask, [&](int lane, int from) { return from == input * lanes + lane; }))
        return {.result = input};
    const ShuffleInstruction *single = selector.match(mask);
    append(best, single ? *single : kByLanes, 0, 1, mask);
    if (best.cost <= 2 * kInstructionCost)
      return best;
    insertOneByOne();
    if (!allLanes(mask, [&](int lane, int from) { return staysInBlock(lane, from); }))
      crossBlocks();
    if (!readsOneInput(mask))
      joinInputs();
    return best;
  }

private:
  bool staysInBlock(int lane, int from) const { return !((lane ^ from) & (lanes - block)); }

  static void append(Recipe &recipe, const ShuffleInstruction &instruction, int first, int second,
                     ArrayRef<int> mask) {
    recipe.steps.push_back({&instruction, first, second, Mask(mask)});
    recipe.cost += priceOf(instruction);
    recipe.result = static_cast<int>(recipe.steps.size()) + 1;
  }

  /// Appends the recipe of `part`, as applied to two registers of `recipe`.
  int append(Recipe &recipe, int first, int second, ArrayRef<int> part) {
    const Recipe &added = selector.select(part);
    int shift = recipe.steps.size();
    auto renumber = [&](int number) {
      return number > 1 ? number + shift : number ? second : first;
    };
    for (const Recipe::Step &step : added.steps)
      append(recipe, *step.instruction, renumber(step.first), renumber(step.second), step.mask);
    return recipe.result = renumber(added.result);
  }

  void consider(const Recipe &recipe) {
    if (recipe.cost < best.cost)
      best = recipe;
  }

  /// One instruction for `first`, if it keeps all lanes that are needed, and then a permutation.
  void tryFirst(ArrayRef<int> first, bool thenWithinBlocks) {
    SmallVector<int, 128> anywhere(2 * lanes, kAny);
    for (auto [lane, from] : enumerate(first))
      if (from != kAny)
        anywhere[from] = lane;
    Mask rest(lanes, kAny);
    bool isPossible = allLanes(mask, [&](int lane, int from) {
      int start = lane & -block;
      int near = find(first.slice(start, block), from) - first.begin();
      rest[lane] = near < start + block ? near : thenWithinBlocks ? kAny : anywhere[from];
      return rest[lane] != kAny;
    });
    if (const ShuffleInstruction *instruction = isPossible ? selector.match(first) : nullptr) {
      Recipe recipe;
      append(recipe, *instruction, 0, 1, first);
      append(recipe, recipe.result, recipe.result, rest);
      consider(recipe);
    }
  }

  /// Makes the lanes that satisfy `inSecond` apart from the others, and blends the two.
  template <typename Predicate>
  void tryParts(Predicate inSecond) {
    std::array<Mask, 2> parts{Mask(lanes, kAny), Mask(lanes, kAny)};
    Mask blend(lanes, kAny);
    allLanes(mask, [&](int lane, int from) {
      bool second = inSecond(lane, from);
      parts[second][lane] = from;
      blend[lane] = second ? lanes + lane : lane;
      return true;
    });
    const ShuffleInstruction *blending = selector.match(blend);
    if (!blending || readsOneInput(blend) || ArrayRef<int>(blend) == mask)
      return;
    Recipe recipe;
    int first = append(recipe, 0, 1, parts[0]);
    int second = append(recipe, 0, 1, parts[1]);
    append(recipe, *blending, first, second, blend);
    consider(recipe);
  }

  void insertOneByOne() {
    Mask wide(mask);
    while (std::optional<Mask> wider = widenLanes(wide))
      wide = *wider;
    int count = wide.size();
    for (int base : {0, 1}) {
      Recipe recipe{.result = base};
      bool isPossible = allLanes(wide, [&](int lane, int from) {
        if (from == base * count + lane)
          return true;
        Mask step(count, kAny);
        allLanes(wide, [&](int other, int read) {
          if (other < lane || read == base * count + other)
            step[other] = other;
          return true;
        });
        step[lane] = count + from % count;
        step = splitLanes(step, lanes / count);
        const ShuffleInstruction *instruction = selector.match(step);
        if (instruction)
          append(recipe, *instruction, recipe.result, from / count, step);
        return instruction && recipe.cost < best.cost;
      });
      if (isPossible)
        consider(recipe);
    }
  }

  /// Finds `wanted` in `places`, or puts it there: at `preferred` if that is free.
  static std::optional<int> claim(MutableArrayRef<int> places, int preferred, int wanted) {
    int *place = find(places, wanted);
    if (place == places.end())
      place = places[preferred] == kAny ? &places[preferred] : find(places, kAny);
    if (place == places.end())
      return std::nullopt;
    *place = wanted;
    return place - places.begin();
  }

  /// Moves runs of `run` lanes to the blocks that need them, and then lanes within blocks.
  void tryRunsFirst(int run) {
    int perBlock = block / run;
    Mask runs(lanes / run, kAny);
    if (allLanes(mask, [&](int lane, int from) {
          return claim(MutableArrayRef(runs).slice(lane / block * perBlock, perBlock),
                       lane % block / run, from / run);
        }))
      tryFirst(splitLanes(runs, run), /*thenWithinBlocks=*/true);
  }

  /// Forms the result's runs of `run` lanes within blocks, and then moves them.
  void tryRunsLast(int run) {
    int perBlock = block / run;
    Mask owners(lanes / run, kAny);
    Mask first(lanes, kAny);
    Mask runs(lanes / run, kAny);
    bool isPossible = allLanes(mask, [&](int lane, int from) {
      int start = from % lanes / block * perBlock;
      std::optional<int> place =
          claim(MutableArrayRef(owners).slice(start, perBlock), lane % block / run, lane / run);
      if (!place || (runs[lane / run] != kAny && runs[lane / run] != start + *place))
        return false;
      runs[lane / run] = start + *place;
      first[(start + *place) * run + lane % run] = from;
      return true;
    });
    Mask last = splitLanes(runs, run);
    if (const ShuffleInstruction *instruction = isPossible ? selector.match(last) : nullptr) {
      Recipe recipe;
      int formed = append(recipe, 0, 1, first);
      append(recipe, *instruction, formed, formed, last);
      consider(recipe);
    }
  }

  void crossBlocks() {
    for (int run = block; run > 1; run /= 2) {
      tryRunsFirst(run);
      tryRunsLast(run);
    }
    if (!readsOneInput(mask))
      return;
    if (lanes == 2 * block)
      tryParts([&](int lane, int from) { return (from & block) != 0; });
    else
      tryParts([](int lane, int) { return lane % 2 == 1; });
  }

  void joinInputs() {
    tryParts([&](int, int from) { return from >= lanes; });
    Mask blend(lanes, kAny);
    Mask halves(lanes, kAny);
    allLanes(mask, [&](int, int from) {
      blend[from % lanes] = from;
      int half = (from % lanes & -block) + from / lanes * block / 2;
      if (block > 1)
        claim(MutableArrayRef(halves).slice(half, block / 2), 0, from);
      return true;
    });
    tryFirst(blend, false);
    tryFirst(halves, false);
    for (const Exchange &exchange : selector.getExchanges(lanes))
      for (const Mask &first : exchange.masks)
        tryFirst(first, false);
    for (int swap : {0, lanes}) {
      int shift = block;
      allLanes(mask, [&](int, int from) {
        shift = (from ^ swap) < lanes ? std::min(shift, from % block) : shift;
        return true;
      });
      tryFirst(map_to_vector<16>(
                   seq(lanes),
                   [&](int lane) { return fixedEntry(Align, shift, lane, lanes, block) ^ swap; }),
               false);
    }
  }

  Selector &selector;
  ArrayRef<int> mask;
  int lanes;
  int block;
  Recipe best;
};

const Recipe &Selector::select(ArrayRef<int> mask) {
  if (auto known = recipes.find(asKey(mask)); known != recipes.end())
    return known->second;
  Recipe recipe = Search(*this, mask).run();
  return recipes[asKey(mask)] = std::move(recipe);
}

ArrayRef<Exchange> Selector::getExchanges(int lanes) {
  auto [entry, isNew] = exchanges.try_emplace(lanes);
  std::vector<Exchange> &found = entry->second;
  if (!isNew)
    return found;
  auto consider = [&](ShufflePattern pattern, int run, int block) {
    Exchange exchange{.cost = 0};
    for (auto [variant, mask] : enumerate(exchange.masks)) {
      for (int lane : seq(lanes / run))
        mask.push_back(fixedEntry(pattern, variant, lane, lanes / run, block / run));
      mask = splitLanes(mask, run);
      // A vector that is narrower than any register lies in the low lanes of one.
      Mask padded(std::max(lanes, getNarrowestLanes()), kAny);
      for (auto [lane, from] : enumerate(mask))
        padded[lane] = from / lanes * static_cast<int>(padded.size()) + from % lanes;
      const ShuffleInstruction *instruction = match(padded);
      if (!instruction)
        return;
      exchange.cost = std::max(exchange.cost, priceOf(*instruction));
    }
    if (none_of(found, [&](const Exchange &other) { return other.masks == exchange.masks; }))
      found.push_back(exchange);
  };
  int block = std::min(lanes, getBlockLanes());
  for (ShufflePattern pattern : {Unzip, Zip, Transpose})
    for (int run = 1; run < lanes; run *= 2)
      consider(pattern, run, run < block ? block : lanes);
  sortBy(found, [](const Exchange &exchange) { return exchange.cost; });
  return found;
}

const ShuffleInstruction *Selector::findLoad(ShufflePattern pattern, int run, int lanes) const {
  auto found = find_if(unit.shuffles, [&](const ShuffleInstruction &instruction) {
    return instruction.pattern == pattern && instruction.laneBits.contains(run * laneBits) &&
           instruction.registerBits.contains(lanes * laneBits);
  });
  return found == unit.shuffles.end() ? nullptr : &*found;
}

} // namespace pleat::registers
