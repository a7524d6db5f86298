#include "Plan/Choices.h"

#include "mlir/IR/Diagnostics.h"

#include "gtest/gtest.h"

#include <set>

namespace pleat {
namespace {

class ChoicesTest : public testing::Test {
protected:
  ChoicesTest() {
    options.target = llvm::cantFail(Target::lookup("x86-64"));
    options.plans = std::make_shared<PlanBook>();
    context.getDiagEngine().registerHandler([&](mlir::Diagnostic &each) { error = each.str(); });
  }

  /// The depth that is best depends on the side.
  static void planner(Choices &choices) {
    bool isLeft = choices.pick("side", {{"left", 3}, {"right", 2}, {"never", kNever}}) == 0;
    choices.pick("fixed", {{"only", 1}});
    choices.pickNumber("depth", {8, 64, 8}, {{16, isLeft ? 1.0 : 2.0}, {32, 1.5}, {64, 9}});
    choices.inPart([](Choices &part) {
      part.pickNumbers("tile", {{.most = 4}, {.most = 4}}, 6, {{llvm::json::Array{2, 3}, 1}});
      part.pickOrder("order", {"i", "j"}, {{llvm::json::Array{"i", "j"}, 1}});
    });
  }

  std::optional<Plan> choose() {
    return choosePlan(options, "key", mlir::UnknownLoc::get(&context), planner);
  }

  std::string print(const Plan &given) {
    options.plans->entries = {{keyOfTarget(options.target), "key", "", given}};
    std::optional<Plan> plan = choose();
    return plan ? printPlan(*plan) : error;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  CodegenOptions options;
  std::string error;
};

constexpr const char *kCheapest = R"({"side": "right", "depth": 32, "parts": [
  {"tile": [2, 3], "order": ["i", "j"]}]})";

TEST_F(ChoicesTest, TakesTheCheapestAndRanksWhatIsClose) {
  Plan plan = choose().value_or(Plan());
  ASSERT_EQ(printPlan(plan), kCheapest);
  EXPECT_EQ(printValue(llvm::json::Array(plan.settings[0].alternatives)), R"(["left"])");
  EXPECT_EQ(printValue(llvm::json::Array(plan.settings[1].alternatives)), "[16]");
}

TEST_F(ChoicesTest, CompletesAPartialPlan) {
  EXPECT_TRUE(print({{{"side", "left"}, {"fixed", "only"}}})
                  .starts_with(R"({"side": "left", "depth": 16,)"));
}

TEST_F(ChoicesTest, SaysWhatWouldBeLegal) {
  EXPECT_EQ(print({{{"side", 1}}}),
            R"("side" cannot be 1 here: it must be one of "left", "right", "never")");
  EXPECT_EQ(print({{{"depth", 12}}}),
            R"("depth" cannot be 12 here: it must be a multiple of 8 from 8 to 64)");
  EXPECT_EQ(print({{{"width", 4}}}),
            R"("width" is no setting of this plan, which has side, fixed, depth)");
  EXPECT_EQ(print({.parts = {{{{"tile", llvm::json::Array{4, 2}}}}}}),
            R"("tile" cannot be [4, 2] here: the product must be at most 6)");
  EXPECT_EQ(print({.parts = {{{{"order", llvm::json::Array{"i", "i"}}}}}}),
            R"("order" cannot be ["i", "i"] here: it must be an order of ["i", "j"])");
  EXPECT_EQ(print({.parts = std::vector<Plan>(2)}), "this plan has too many parts: there can be 1");
  options.plans->isLenient = true;
  EXPECT_EQ(print({{{"depth", 12}}}), kCheapest);
}

TEST_F(ChoicesTest, DrawsEveryLegalPlanAndNoOther) {
  // Sides, depths, tiles of at most 6, and orders.
  constexpr int kLegal = 3 * 8 * 10 * 2;
  std::set<std::string> drawn;
  for (int round = 0; round < 2'000'000 && std::ssize(drawn) < kLegal; ++round) {
    options.plans->entries.clear();
    options.plans->random.emplace(round);
    Plan plan = choose().value_or(Plan());
    if (drawn.insert(printPlan(plan)).second)
      ASSERT_EQ(print(plan), printPlan(plan));
  }
  EXPECT_EQ(std::ssize(drawn), kLegal);
}

} // namespace
} // namespace pleat
