// An interpreter that insists on the source's order makes a fault of the scheduler's reordering,
// and `pleat check` must trace that to its op and its stage.

#include "Runtime/Arguments.h"
#include "Runtime/Check/Trial.h"
#include "Support/Programs.h"

#include <gtest/gtest.h>

namespace pleat::test {
namespace {

constexpr const char *kReorderedSum = R"(!t = tensor<1000xf32>
func.func @f(%x: !t, %start: tensor<f32>) -> tensor<f32> {
  %y = arith.negf %x : !t
  %sum = linalg.reduce {arith.addf} ins(%y : !t) outs(%start : tensor<f32>) dimensions = [0]
  %r = math.absf %sum : tensor<f32>
  return %r : tensor<f32>
})";

TEST(CheckTest, NamesTheOpAndTheStageThatChangeAValue) {
  ScratchFile file;
  llvm::cantFail(file.create("mlir", kReorderedSum));
  Request request{.file = file.path().str()};
  request.compiler.codegen.target = llvm::cantFail(Target::lookup("native"));
  Session session(request);
  Signature entry = llvm::cantFail(session.loadEntry());
  mlir::OwningOpRef<mlir::ModuleOp> source = session.compiler.program().clone();
  check::Trial trial(session, entry,
                     llvm::cantFail(completeArguments(request, entry, *source, {1})));
  auto findStage = [&] {
    return llvm::cantFail(
        check::findFirstWrongStage(trial, *source, trial.interpret(*source), llvm::nulls()));
  };
  EXPECT_EQ(findStage(), "");
  EXPECT_FALSE(check::findFirstWrongOp(trial, *source));

  trial.options.strictFP = true;
  EXPECT_EQ(findStage(), "schedule");
  std::optional<check::Blame> blame = check::findFirstWrongOp(trial, *source);
  ASSERT_TRUE(blame);
  EXPECT_EQ(blame->op.getStringRef(), "linalg.reduce");
  EXPECT_EQ(llvm::cast<mlir::FileLineColLoc>(blame->place).getLine(), 4U);
}

} // namespace
} // namespace pleat::test
