#include "Layout/ThreadLayout.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace pleat {
namespace {

constexpr int64_t kBanks = 32, kBankBytes = 4, kWidestAccessBytes = 16;
/// A store, a barrier and a load cost more than so many shuffles.
constexpr size_t kMostShufflesForSlot = 2;

/// What a set of layouts asks of shared memory, if a tile's lines run along `fast`.
class Traffic {
public:
  Traffic(llvm::ArrayRef<ThreadLayout> accesses, int fast, int64_t elementBytes)
      : elementBytes(elementBytes) {
    for (const ThreadLayout &layout : accesses) {
      const ThreadLayout::Digit &elements = layout.elements;
      int64_t width = elements.dim == fast && elements.stride == 1
                          ? std::gcd(elements.extent, kWidestAccessBytes / elementBytes)
                          : 1;
      unit = std::max(unit, width);
      int64_t together = kBanks * kBankBytes / std::max(width * elementBytes, kBankBytes);
      for (int64_t slot = 0; slot < layout.countSlots(); slot += width) {
        for (int64_t invocation : llvm::seq(layout.countInvocations())) {
          if (invocation % together == 0)
            turns.emplace_back();
          turns.back().push_back(layout.atSlot(invocation, slot));
        }
      }
    }
  }

  /// Stops counting at `enough`. Aligned vectors of one width meet in all their banks or in none.
  int64_t countConflicts(const Swizzle &swizzle, int64_t enough) const {
    int64_t conflicts = 0;
    for (size_t turn = 0; turn < turns.size() && conflicts < enough; ++turn) {
      auto words = llvm::map_to_vector<kBanks>(turns[turn], [&](const Place<> &place) {
        return swizzle.addressOf(place) * elementBytes / kBankBytes;
      });
      llvm::sort(words);
      std::array<int64_t, kBanks> counts{};
      for (int64_t word : llvm::make_range(words.begin(), llvm::unique(words)))
        ++counts[word % kBanks];
      conflicts += *llvm::max_element(counts) - 1;
    }
    return conflicts;
  }

  int64_t elementBytes, unit = 1;
  /// The first elements of the accesses that are served together.
  std::vector<llvm::SmallVector<Place<>, 0>> turns;
};

/// Those that take the fewest instructions to follow come first.
std::vector<Swizzle> listSwizzles(Swizzle plain, const Swizzle::Needs &needs) {
  std::vector<Swizzle> all{plain};
  int64_t gap = needs.pitchBytes ? *needs.pitchBytes / needs.elementBytes : plain.unit;
  int64_t span = kBanks * kBankBytes / needs.elementBytes;
  int64_t periods = needs.pitchBytes ? 1 : std::min(plain.shape[1 - plain.fast] - 1, kBanks);
  for (auto [field, step, end] :
       {std::tuple(&Swizzle::padding, gap, span),
        {&Swizzle::rotation, 1,
         needs.pitchBytes ? 0 : std::min(span, plain.shape[plain.fast]) / plain.unit}}) {
    Swizzle each = plain;
    for (each.period = 1; each.period <= periods; each.period *= 2)
      for (each.*field = step; each.*field < end && each.countElements() <= needs.mostElements;
           each.*field += step)
        all.push_back(each);
  }
  return all;
}

} // namespace

int64_t ThreadLayout::count(llvm::ArrayRef<Digit> digits) {
  return llvm::product_of(llvm::map_range(digits, [](const Digit &each) { return each.extent; }),
                          int64_t{1});
}

ThreadLayout ThreadLayout::spread(Place<> shape, int fast, int64_t lanes, int64_t invocations,
                                  int64_t apart, int64_t run) {
  int slow = 1 - fast;
  int64_t vectors = shape[fast] / lanes, along = 1, across = 1;
  for (int64_t first = 1; first <= std::min({vectors, invocations, run}); ++first)
    for (int64_t second = 1; second <= std::min(shape[slow], invocations / first); ++second)
      if (vectors % first == 0 && shape[slow] % second == 0 && first * second >= along * across)
        std::tie(along, across) = std::pair(first, second);
  apart = std::gcd(apart, across);
  return {
      .invocations = {{slow, apart}, {slow, across / apart, apart}, {fast, along, lanes}},
      .registers = {{slow, shape[slow] / across, across}, {fast, vectors / along, along * lanes}},
      .elements = {fast, lanes}};
}

int64_t Swizzle::countElements() const {
  return shape[0] * shape[1] + llvm::divideCeilSigned(shape[1 - fast], period) * padding;
}

std::string Swizzle::describe() const {
  std::string line = fast == 1 ? "row" : "column";
  std::string every =
      period == 1 ? "each " + line : "every " + std::to_string(period) + " " + line + "s";
  return padding > 0    ? "a gap of " + std::to_string(padding) + " after " + every
         : rotation > 0 ? "a rotation by " + std::to_string(rotation * unit) + " after " + every
                        : "plain " + line + "s";
}

Swizzle Swizzle::find(Place<> shape, llvm::ArrayRef<ThreadLayout> accesses, const Needs &needs) {
  Swizzle best;
  int64_t fewestTurns = INT64_MAX;
  for (int fast : {1, 0}) {
    if (fast != needs.fast.value_or(fast))
      continue;
    Traffic traffic(accesses, fast, needs.elementBytes);
    int64_t least = std::ssize(traffic.turns);
    for (Swizzle &each : listSwizzles({shape, fast, traffic.unit}, needs)) {
      if (least >= fewestTurns)
        break;
      each.conflicts = traffic.countConflicts(each, fewestTurns - least);
      if (least + each.conflicts < fewestTurns)
        std::tie(best, fewestTurns) = std::pair(each, least + each.conflicts);
    }
  }
  return best;
}

Conversion Conversion::plan(Place<> shape, ThreadLayout from, ThreadLayout to, int64_t subgroup,
                            const Swizzle::Needs &needs) {
  Conversion made{.from = std::move(from), .to = std::move(to), .swizzle = {shape}};
  size_t moves = 0;
  for (int64_t slot = 0; slot < made.to.countSlots() && made.kind != Shared; ++slot) {
    llvm::SmallVector<int64_t, 1> &sources = made.sources.emplace_back();
    for (int64_t invocation : llvm::seq(made.to.countInvocations())) {
      auto [holder, source] = made.from.findHolder(made.to.atSlot(invocation, slot), invocation);
      if (!llvm::is_contained(sources, source))
        sources.push_back(source);
      bool isNear = subgroup > 0 && holder / subgroup == invocation / subgroup;
      made.kind = std::max(made.kind, holder != invocation ? (isNear ? Shuffles : Shared)
                                      : source != slot     ? Registers
                                                           : Free);
    }
    moves += sources.size();
  }
  if (made.kind == Shared ||
      (made.kind == Shuffles && moves > kMostShufflesForSlot * made.sources.size())) {
    made.kind = Shared;
    made.sources.clear();
    made.swizzle = Swizzle::find(shape, {made.from, made.to}, needs);
  }
  return made;
}

} // namespace pleat
