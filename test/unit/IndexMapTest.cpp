#include "Layout/Axes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <random>

namespace pleat {
namespace {

std::string print(const std::optional<IndexMap> &map) {
  return map ? llvm::formatv("{0}", *map).str() : "none";
}

Count scalable(int64_t size) { return Count::term(size, 1); }

IndexMap transpose(const Count &rows, const Count &columns) {
  return IndexMap::strided({{columns, 1}, {rows, columns}});
}

TEST(Count, ComparesAtEveryVscale) {
  EXPECT_TRUE(Count(4).isAtMost(scalable(4)));
  EXPECT_TRUE((scalable(2) + 2).isAtMost(scalable(4)));
  EXPECT_FALSE((scalable(2) + 3).isAtMost(scalable(4)));
  EXPECT_FALSE(scalable(1).isAtMost(1000));
  EXPECT_EQ(scalable(6).divide(3), scalable(2));
  EXPECT_EQ(Count(6).divide(scalable(3)), std::nullopt);
}

TEST(IndexMap, CoalescesDigits) {
  EXPECT_EQ(print(IndexMap::strided({{2, 12}, {1, 5}, {3, 4}, {4, 1}})), "strided [24 by 1]");
  EXPECT_EQ(print(IndexMap::strided({{2, 0}, {scalable(4), 0}}, scalable(4) + 1)),
            "strided [[8] by 0] offset [4] + 1");
}

TEST(IndexMap, KeepsATableOnlyWithoutStrides) {
  EXPECT_EQ(print(IndexMap::table({1, 4, 2, 5, 3, 6})), "strided [3 by 1, 2 by 3] offset 1");
  EXPECT_EQ(print(IndexMap::table({2, 1, 0})), "table [2, 1, 0]");
  EXPECT_EQ(print(IndexMap::table({0, -1})), "table [0, -1]");
}

TEST(IndexMap, LeavesStridedFormAndComesBack) {
  IndexMap twice = transpose(2, 3).after(transpose(2, 3)).value_or(IndexMap::identity(1));
  EXPECT_EQ(print(twice), "table [0, 4, 3, 2, 1, 5]");
  EXPECT_EQ(print(twice.after(twice)), "strided [6 by 1]");
}

TEST(IndexMap, ComposesHugeAndScalableMapsWithoutTables) {
  int64_t huge = int64_t{1} << 19;
  EXPECT_EQ(transpose(huge, huge).after(transpose(huge, huge)), IndexMap::identity(huge * huge));
  EXPECT_EQ(print(transpose(3, scalable(4)).after(transpose(scalable(4), 3))),
            "strided [[12] by 1]");
  EXPECT_EQ(print(transpose(2, scalable(3)).after(transpose(2, scalable(3)))), "none");
}

TEST(IndexMap, ReadsThroughALargeInsertion) {
  IndexMap patch = IndexMap::insertion(IndexMap::strided({{5000, 1}}, 5000), 15000);
  EXPECT_EQ(print(patch), "patch of 15000 at strided [5000 by 1] offset 5000");
  EXPECT_EQ(print(IndexMap::strided({{5000, 1}}, 5000).after(patch)), "strided [5000 by 1]");
  EXPECT_EQ(print(IndexMap::strided({{2, 1}}, 4999).after(patch)), "table [9999, 0]");
}

/// Random digits, half of whose sizes scale if `isScalable`.
IndexMap drawMap(std::mt19937 &random, bool isScalable) {
  auto draw = [&](int64_t low, int64_t high) {
    return Count::term(low + static_cast<int64_t>(random() % (high - low + 1)),
                       isScalable && random() % 3 == 0 ? 1 : 0);
  };
  llvm::SmallVector<Digit> digits(random() % 4);
  for (Digit &digit : digits)
    digit = {draw(1, 6), draw(0, 4) * draw(1, 3)};
  return IndexMap::strided(digits, draw(0, 3) * draw(0, 2));
}

TEST(IndexMap, AgreesWithTables) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed,cert-msc51-cpp): repeatable.
  int composed = 0;
  for (int trial = 0; trial < 40000; ++trial) {
    IndexMap outer = drawMap(random, trial % 2);
    IndexMap inner = drawMap(random, trial % 2);
    if (inner.isFixed())
      ASSERT_EQ(IndexMap::table(inner.tabulate()), inner);
    if (!outer.getReach().isAtMost(inner.getSize()))
      continue;
    std::optional<IndexMap> both = outer.after(inner);
    if (!both) {
      ASSERT_FALSE(outer.isFixed() && inner.isFixed());
      continue;
    }
    ++composed;
    for (int64_t vscale : {1, 2, 3}) {
      std::vector<int64_t> expected = outer.tabulate(vscale);
      for (int64_t &lane : expected)
        lane = inner.at(lane, vscale);
      ASSERT_EQ(both->tabulate(vscale), expected) << print(outer) << " after " << print(inner);
    }
  }
  EXPECT_GT(composed, 5000);
}

TEST(Axes, FindsTheFinestGroups) {
  using Pair = std::pair<Groups, Groups>;
  EXPECT_EQ(getFinestGroups({2, 3, 4}, {6, 2, 2}), Pair({{0, 1}, {2}}, {{0}, {1, 2}}));
  EXPECT_EQ(getFinestGroups({3, 5, 2}, {5, 3, 2, 1}), Pair({{0, 1}, {2}}, {{0, 1}, {2, 3}}));
  EXPECT_EQ(getFinestGroups({scalable(4), 2}, {4, scalable(2)}), Pair({{0, 1}}, {{0, 1}}));
}

} // namespace
} // namespace pleat
