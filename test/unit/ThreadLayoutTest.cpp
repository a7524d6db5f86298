// Carries out planned conversions on simulated invocations. What a layout means, and what meets in
// a bank, are worked out here by other means than the planner's.

#include "Layout/ThreadLayout.h"

#include "gtest/gtest.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

using namespace pleat;

namespace {

using Digit = ThreadLayout::Digit;
using Places = std::vector<Place<>>;
/// The places that each invocation holds, slot by slot.
using Holdings = std::vector<Places>;

Places countThrough(Places places, llvm::ArrayRef<Digit> digits) {
  for (const Digit &digit : digits) {
    Places longer;
    for (Place<> place : places) {
      for (int64_t step = 0; step < digit.extent; ++step) {
        longer.push_back(place);
        if (digit.dim != ThreadLayout::kRepeats)
          place[digit.dim] += digit.stride;
      }
    }
    places = longer;
  }
  return places;
}

Holdings holdingsOf(const ThreadLayout &layout) {
  Holdings all;
  for (const Place<> &first : countThrough({{0, 0}}, layout.invocations))
    all.push_back(countThrough(countThrough({first}, layout.registers), layout.elements));
  return all;
}

class Dice {
public:
  explicit Dice(unsigned seed) : random(seed) {}

  int64_t among(std::initializer_list<int64_t> values) {
    return values.begin()[random() % values.size()];
  }

  /// The extents of two dimensions, as factors.
  std::array<std::vector<int64_t>, 2> drawFactors() {
    std::array<std::vector<int64_t>, 2> factors;
    for (int64_t size = 1; size < 96; size *= factors[size % 5 % 2].back())
      factors[size % 5 % 2].push_back(among({2, 2, 2, 3, 4, 4, 5, 7}));
    std::swap(factors[0], factors[random() % 2]);
    return factors;
  }

  ThreadLayout drawLayout(std::array<std::vector<int64_t>, 2> factors) {
    ThreadLayout layout;
    for (int dim : {0, 1}) {
      std::shuffle(factors[dim].begin(), factors[dim].end(), random);
      int64_t stride = 1;
      for (int64_t extent : factors[dim]) {
        Digit digit{dim, extent, std::exchange(stride, stride * extent)};
        if (digit.stride == 1 && layout.elements.extent == 1 && random() % 3 == 0)
          layout.elements = digit;
        else
          (random() % 3 == 0 ? layout.registers : layout.invocations).push_back(digit);
      }
    }
    if (random() % 4 == 0)
      layout.invocations.push_back({ThreadLayout::kRepeats, among({2, 3})});
    for (auto *digits : {&layout.invocations, &layout.registers})
      std::shuffle(digits->begin(), digits->end(), random);
    return layout;
  }

  /// One that is near enough for the cheaper kinds of conversion.
  ThreadLayout vary(ThreadLayout layout) {
    auto &digits = random() % 2 == 0 ? layout.registers : layout.invocations;
    if (digits.size() > 1)
      std::swap(digits.back(), digits.end()[-2]);
    if (random() % 2 == 0 && !layout.registers.empty() && !layout.invocations.empty() &&
        layout.invocations.back().dim != ThreadLayout::kRepeats)
      std::swap(layout.registers.back(), layout.invocations.back());
    return layout;
  }

private:
  std::mt19937 random;
};

void checkThroughMemory(const Swizzle &swizzle, const Holdings &from, const Holdings &to) {
  std::vector<Place<>> memory(swizzle.countElements(), {-1, -1});
  for (const Places &places : from)
    for (const Place<> &place : places)
      memory.at(swizzle.addressOf(place)) = place;
  for (const Places &places : to)
    for (const Place<> &place : places)
      ASSERT_EQ(memory.at(swizzle.addressOf(place)), place);
}

void checkWithoutMemory(const Conversion &conversion, int64_t subgroup, const Holdings &from,
                        const Holdings &to) {
  for (int64_t invocation = 0; invocation < std::ssize(to); ++invocation) {
    for (int64_t slot = 0; slot < std::ssize(to[invocation]); ++slot) {
      auto [holder, source] =
          conversion.from.findHolder(conversion.to.atSlot(invocation, slot), invocation);
      ASSERT_TRUE(llvm::is_contained(conversion.sources[slot], source));
      // Each kind reaches only so far.
      holder = conversion.kind == Conversion::Shuffles
                   ? invocation / subgroup * subgroup + holder % subgroup
                   : invocation;
      ASSERT_EQ(from.at(holder).at(conversion.kind == Conversion::Free ? slot : source),
                to[invocation][slot]);
    }
  }
}

/// Of single words, 32 invocations at a time.
int64_t countBankConflicts(const Swizzle &swizzle, const ThreadLayout &layout) {
  std::map<std::pair<size_t, size_t>, std::map<int64_t, std::set<int64_t>>> turns;
  for (auto [invocation, places] : llvm::enumerate(holdingsOf(layout)))
    for (auto [slot, place] : llvm::enumerate(places))
      turns[{invocation / 32, slot}][swizzle.addressOf(place) % 32].insert(
          swizzle.addressOf(place));
  int64_t conflicts = 0;
  for (const auto &[turn, banks] : turns) {
    size_t most = 0;
    for (const auto &[bank, words] : banks)
      most = std::max(most, words.size());
    conflicts += static_cast<int64_t>(most) - 1;
  }
  return conflicts;
}

TEST(ThreadLayout, RandomConversionsAreRight) {
  std::map<std::pair<int64_t, Conversion::Kind>, int> seen;
  for (unsigned seed = 0; seed < 10000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    std::array factors = dice.drawFactors();
    Place<> shape{llvm::product_of(factors[0]), llvm::product_of(factors[1])};
    ThreadLayout from = dice.drawLayout(factors);
    ThreadLayout to = seed % 2 == 0 ? dice.drawLayout(factors) : dice.vary(from);
    int64_t subgroup = dice.among({8, 16, 32, 64});
    Swizzle::Needs needs{dice.among({1, 2, 4, 8}), shape[0] * shape[1] + dice.among({0, 64})};
    Conversion conversion = Conversion::plan(shape, from, to, subgroup, needs);
    ++seen[{subgroup, conversion.kind}];
    ASSERT_LE(conversion.swizzle.countElements(), needs.mostElements);
    if (conversion.kind == Conversion::Shared)
      checkThroughMemory(conversion.swizzle, holdingsOf(from), holdingsOf(to));
    else
      checkWithoutMemory(conversion, subgroup, holdingsOf(from), holdingsOf(to));
  }
  EXPECT_EQ(seen.size(), 16U);
  for (const auto &[kind, count] : seen)
    EXPECT_GE(count, 50);
}

TEST(ThreadLayout, ATranspositionHasNoBankConflict) {
  for (Place<> shape : {Place<>{32, 32}, {64, 32}, {96, 32}, {32, 160}}) {
    for (int64_t spare : {0, 512}) {
      ThreadLayout rows = ThreadLayout::spread(shape, 1, 1, 256, 1, 32);
      ThreadLayout columns = ThreadLayout::spread(shape, 0, 1, 256, 1, 32);
      Swizzle swizzle = Swizzle::find(shape, {rows, columns}, {4, shape[0] * shape[1] + spare});
      int64_t conflicts = countBankConflicts(swizzle, rows) + countBankConflicts(swizzle, columns);
      EXPECT_EQ(swizzle.conflicts, conflicts);
      EXPECT_EQ(conflicts, 0) << shape[0] << " by " << shape[1] << " with " << spare;
      EXPECT_GT(countBankConflicts({shape}, columns), 0);
    }
  }
}

} // namespace
