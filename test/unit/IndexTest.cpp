#include "Formula/Index.h"

#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>
#include <random>

using namespace pleat::schedule;

TEST(Index, QuotientsCancelInAnAddress) {
  IndexSpace space;
  Var v = space.makeLoop(48);
  EXPECT_EQ(space.floorDiv(v, 12) * 12 + space.mod(v, 12), Index(v));
  Var lane = space.makeLoop(4);
  EXPECT_FALSE(space.floorDiv(Index(v) * 4 + lane, 12).dependsOn(lane));
}

// Builds random expressions side by side with their values at one random point.
TEST(Index, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  for (int trial = 0; trial < 3000; ++trial) {
    IndexSpace space;
    Substitution point;
    std::vector<std::pair<Index, int64_t>> made;
    for (int loop = 0; loop < 3; ++loop) {
      Var var = space.makeLoop(between(1, 13));
      made.emplace_back(var, between(0, var->range.high));
      point[var] = made.back().second;
    }
    for (int step = 0; step < 5; ++step) {
      auto [left, x] = made[between(0, std::ssize(made) - 1)];
      auto [right, y] = made[between(0, std::ssize(made) - 1)];
      int64_t factor = between(-6, 12), divisor = between(1, 12);
      Index sum = left * factor + right + divisor;
      int64_t value = x * factor + y + divisor, by = between(1, 24);
      int64_t quotient = llvm::divideFloorSigned(value, by);
      std::pair<Index, int64_t> choices[] = {
          {sum, value},
          {space.floorDiv(sum, by), quotient},
          {space.mod(sum, by), value - quotient * by},
          {space.multiply(left, point.begin()->first), x * point.begin()->second.getOffset()}};
      auto [index, expected] = made.emplace_back(choices[between(0, 3)]);
      ASSERT_EQ(space.substitute(index, point).getConstant(), expected);
      ASSERT_LE(index.getRange().low, expected);
      ASSERT_GE(index.getRange().high, expected);
    }
  }
}
