#include "Layout/RegisterLayout.h"
#include "Registers/Shuffles/Plan.h"
#include "pleat/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <gtest/gtest.h>
#include <random>

using namespace pleat;
using namespace pleat::registers;

namespace {

Target machine(llvm::StringRef cpu) {
  return llvm::cantFail(Target::lookup(cpu == "generic" ? "aarch64-neon" : "x86-64", cpu));
}

/// Element i of the result is `table[i]` of `count` elements in registers or in memory.
Problem makeProblem(const Target &target, int laneBits, int count, llvm::ArrayRef<int> table,
                    bool inMemory) {
  Problem problem{laneBits, target.vectorBits / laneBits};
  auto cut = [&](llvm::ArrayRef<int> elements, std::vector<Content> &registers) {
    for (size_t start = 0; start < elements.size(); start += problem.lanes)
      registers.emplace_back(elements.drop_front(start).take_front(problem.lanes))
          .resize(problem.lanes, kAny);
  };
  if (inMemory)
    problem.memory.push_back({0, count});
  else
    cut(llvm::to_vector(llvm::seq(count)), problem.inputs);
  cut(table, problem.wanted);
  return problem;
}

std::vector<int> transposition(int rows, int columns) {
  std::vector<int> table;
  for (int element : llvm::seq(rows * columns))
    table.push_back(element % rows * columns + element / rows);
  return table;
}

/// The element in a lane of a step, found backwards and so not as `Plan::solves` does it.
int follow(const Problem &problem, const ShufflePlan &plan, int number, int lane) {
  const Step &step = plan.steps.at(number);
  if (lane >= step.lanes)
    return kAny;
  if (step.kind == Step::Kind::Input)
    return problem.inputs[step.first][lane];
  if (step.kind == Step::Kind::Load)
    return step.first + lane * step.fields + step.field;
  int from = step.mask[lane];
  return from == kAny ? kAny
                      : follow(problem, plan, from < step.lanes ? step.first : step.second,
                               from % step.lanes);
}

class EachMachine : public testing::TestWithParam<const char *> {};

TEST_P(EachMachine, PlansGiveEveryLaneAndStayInMemory) {
  Target target = machine(GetParam());
  ShufflePlanner planner(*target.vectorUnit);
  std::mt19937 random(llvm::StringRef(GetParam()).size());
  auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 60; ++round) {
    int rows = 1 + below(9);
    int columns = 1 + below(17);
    std::vector<int> table = transposition(rows, columns);
    if (round % 3 == 0)
      for (int &element : table)
        element = below(rows * columns + 1) - 1;
    Problem problem = makeProblem(target, 8 << below(4), rows * columns, table, round % 2 == 0);
    const ShufflePlan &plan = planner.plan(problem);
    for (auto [at, element] : llvm::enumerate(table))
      if (element != kAny)
        ASSERT_EQ(follow(problem, plan, plan.results[at / problem.lanes], at % problem.lanes),
                  element)
            << "round " << round;
    for (const Step &step : plan.steps)
      if (step.kind == Step::Kind::Load)
        ASSERT_TRUE(step.first >= 0 && step.first + step.lanes * step.fields <= rows * columns);
  }
}

INSTANTIATE_TEST_SUITE_P(ShufflePlanner, EachMachine,
                         testing::Values("x86-64", "x86-64-v2", "sandybridge", "znver3",
                                         "skylake-avx512", "znver4", "generic"));

int64_t shufflesToTranspose(llvm::StringRef cpu, int laneBits, int side, bool inMemory) {
  Target target = machine(cpu);
  ShufflePlanner planner(*target.vectorUnit);
  return planner
      .plan(makeProblem(target, laneBits, side * side, transposition(side, side), inMemory))
      .countShuffles();
}

TEST(ShufflePlanner, TransposesTakeOneRoundForEachBitOfTheLaneNumber) {
  EXPECT_EQ(shufflesToTranspose("x86-64", 32, 4, false), 4 * 2);
  EXPECT_EQ(shufflesToTranspose("generic", 8, 16, false), 16 * 4);
  EXPECT_EQ(shufflesToTranspose("znver3", 32, 8, false), 8 * 3);
  EXPECT_EQ(shufflesToTranspose("skylake-avx512", 32, 16, false), 16 * 4);
}

TEST(ShufflePlanner, LoadsOfBlocksSaveARound) {
  EXPECT_EQ(shufflesToTranspose("haswell", 32, 8, true), 8 * 2);
}

TEST(ShufflePlanner, TheCheckRefusesWrongLanesAndStrayLoads) {
  Target target = machine("znver3");
  ShufflePlanner planner(*target.vectorUnit);
  Problem problem = makeProblem(target, 32, 64, transposition(8, 8), true);
  ShufflePlan plan = planner.plan(problem);
  ASSERT_TRUE(plan.solves(problem));
  Problem shorter = problem;
  --shorter.memory[0].end;
  EXPECT_FALSE(plan.solves(shorter));
  std::swap(plan.steps.back().mask[0], plan.steps.back().mask[1]);
  EXPECT_FALSE(plan.solves(problem));
}

TEST(RegisterLayout, TailsArePaddedOrOverlap) {
  using enum RegisterLayout::Tail;
  using Slots = std::vector<int64_t>;
  Slots order{0, 1, 2, 3, 4, 5};
  EXPECT_EQ(RegisterLayout::ofRuns(order, 6, 4, Padded).slots, (Slots{0, 1, 2, 3, 4, 5, -1, -1}));
  EXPECT_EQ(RegisterLayout::ofRuns(order, 6, 4, Overlapping).slots,
            (Slots{0, 1, 2, 3, 2, 3, 4, 5}));
  EXPECT_EQ(RegisterLayout::ofRuns(order, 3, 4, Overlapping).slots,
            (Slots{0, 1, 2, -1, 3, 4, 5, -1}));
  EXPECT_EQ(RegisterLayout::tiled({3, 1}, {2, 2}).slots, (Slots{0, -1, 1, -1, 2, -1, -1, -1}));
}

} // namespace
