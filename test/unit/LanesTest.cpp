// Properties of the lanes passes on seeded random programs, checked by an interpreter.

#include "LanesPrograms.h"

#include "Dialect/Lanes/Transforms.h"
#include "Reference/Interpreter.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Process.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace pleat::test {
namespace {

std::string print(Operation *op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  op->print(os, OpPrintingFlags().assumeVerified().printLargeElementsAttrWithHex(-1));
  return text;
}

/// The lanes of a value in row-major order. An empty lane is poison.
using Lanes = std::vector<std::optional<uint64_t>>;

/// Runs `function` on arguments whose lanes all differ. Gives the results, then the memrefs.
std::vector<Lanes> interpret(func::FuncOp function, int64_t vscale) {
  std::vector<std::vector<uint64_t>> numbers(function.getNumArguments());
  std::vector<reference::Data> arguments;
  uint64_t next = 1000;
  for (auto [type, own] : llvm::zip_equal(function.getArgumentTypes(), numbers)) {
    SmallVector<int64_t> shape;
    if (auto shaped = dyn_cast<ShapedType>(type))
      llvm::append_range(shape, shaped.getShape());
    if (auto vector = dyn_cast<VectorType>(type))
      for (auto [size, isScalable] : llvm::zip_equal(shape, vector.getScalableDims()))
        size *= isScalable ? vscale : 1;
    own.resize(llvm::product_of(shape, int64_t{1}));
    std::generate(own.begin(), own.end(), [&] { return next += 7; });
    arguments.push_back({shape, {reinterpret_cast<char *>(own.data()), own.size() * sizeof next}});
  }
  reference::Outcome outcome = reference::interpret(function, arguments, {.vscale = vscale});
  EXPECT_FALSE(outcome.fault) << outcome.fault->findings.front().message << "\n" << print(function);
  std::vector<Lanes> results;
  for (const reference::Output &output : outcome.outputs) {
    Lanes &lanes = results.emplace_back(llvm::product_of(output.shape, int64_t{1}));
    size_t bytes = output.bytes.size() / lanes.size();
    for (auto [number, lane] : llvm::enumerate(lanes))
      if (output.bounds.empty() || output.bounds[number] == 0)
        std::memcpy(&lane.emplace(), &output.bytes[number * bytes], bytes);
  }
  return results;
}

/// Whether `actual` has the lanes of `expected`, wherever those are not poison.
bool refines(const std::vector<Lanes> &actual, const std::vector<Lanes> &expected) {
  return llvm::all_of_zip(actual, expected, [](const Lanes &got, const Lanes &wanted) {
    return llvm::all_of_zip(got, wanted,
                            [](auto lane, auto want) { return !want || lane == want; });
  });
}

struct Family {
  const char *name;
  ProgramKind kind;
  unsigned count;
};

class LanesTest : public testing::TestWithParam<Family> {
protected:
  LanesTest() {
    context.loadDialect<lanes::LanesDialect, affine::AffineDialect, func::FuncDialect,
                        memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect>();
  }

  /// PLEAT_TEST_SCALE multiplies the number of programs.
  void forEachProgram(ProgramKind kind, function_ref<void(func::FuncOp)> check) {
    int scale = std::stoi(llvm::sys::Process::GetEnv("PLEAT_TEST_SCALE").value_or("1"));
    for (unsigned seed = 0; seed < GetParam().count * scale && !HasFailure(); ++seed) {
      OwningOpRef<ModuleOp> module = drawProgram(context, kind, seed);
      SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + print(*module));
      ASSERT_TRUE(succeeded(verify(*module)));
      check(cast<func::FuncOp>(module->front()));
    }
  }

  static void expectSameMeaning(func::FuncOp function, function_ref<void(Operation *)> transform) {
    std::vector<std::vector<Lanes>> expected;
    for (int64_t vscale = 1; vscale <= (GetParam().kind.isScalable ? 3 : 1); ++vscale)
      expected.push_back(interpret(function, vscale));
    transform(function);
    ASSERT_TRUE(succeeded(verify(function))) << print(function);
    for (auto [index, wanted] : llvm::enumerate(expected))
      ASSERT_TRUE(refines(interpret(function, static_cast<int64_t>(index) + 1), wanted))
          << "at vscale " << index + 1 << ", after\n"
          << print(function);
  }

  static void expectNoLanesOps(Operation *function) {
    function->walk([](Operation *op) { EXPECT_FALSE(isa<lanes::LanesDialect>(op->getDialect())); });
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
};

TEST_P(LanesTest, CanonicalizingAndTheWayBackPreserveMeaning) {
  forEachProgram(GetParam().kind, [](func::FuncOp function) {
    expectSameMeaning(function, lanes::canonicalize);
    expectSameMeaning(function, lanes::lowerToVector);
    expectNoLanesOps(function);
  });
}

TEST_P(LanesTest, EveryMovementCanBeLoweredAsAView) {
  forEachProgram(GetParam().kind, [](func::FuncOp function) {
    expectSameMeaning(function, [](Operation *op) {
      lanes::compose(op, lanes::Notation::Views);
      lanes::lowerToVector(op);
    });
    expectNoLanesOps(function);
  });
}

TEST_P(LanesTest, ASecondRunOnThePrintedFormChangesNothing) {
  forEachProgram(GetParam().kind, [&](func::FuncOp function) {
    lanes::canonicalize(function);
    std::string once = print(function->getParentOp());
    OwningOpRef<ModuleOp> parsed = parseSourceString<ModuleOp>(once, &context);
    ASSERT_TRUE(parsed);
    lanes::canonicalize(&parsed->front());
    EXPECT_EQ(print(*parsed), once);
  });
}

TEST_P(LanesTest, UnrollingPreservesMeaning) {
  SmallVector<int64_t> native{2, GetParam().kind.isLarge ? 64 : 4};
  forEachProgram(GetParam().kind, [&](func::FuncOp function) {
    expectSameMeaning(function,
                      [&](Operation *op) { EXPECT_TRUE(succeeded(lanes::unroll(op, native))); });
  });
}

INSTANTIATE_TEST_SUITE_P(
    , LanesTest,
    testing::Values(Family{"Movement", {}, 400}, Family{"Mixed", {.computes = true}, 2000},
                    Family{"Scalable", {.isScalable = true}, 300},
                    Family{"ScalableMixed", {.computes = true, .isScalable = true}, 150},
                    Family{"Large", {.isLarge = true}, 12},
                    Family{"LargeMixed", {.computes = true, .isLarge = true}, 8}),
    [](const auto &info) { return info.param.name; });

TEST(LanesMapAttr, StridesAndTablesMakeTheSameAttribute) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<lanes::LanesDialect>();
  auto map = lanes::IndexMapAttr::getStrided(&context, {3, 2}, {1, 3}, 1);
  EXPECT_EQ(map, lanes::IndexMapAttr::getTable(&context, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(map.getSourceLane(3), 5);
}

/// Rewrites `function` to build each result lane by lane, from what the interpreter saw.
bool spellLaneByLane(func::FuncOp function) {
  std::vector<Lanes> results = interpret(function, 1);
  Block &body = function.front();
  Operation *terminator = body.getTerminator();
  ImplicitLocOpBuilder b(function.getLoc(), terminator);
  SmallVector<Value> returned(terminator->getOperands());
  FunctionType type = function.getFunctionType();
  terminator->setOperands(body.getArguments());
  function.setType(b.getFunctionType(type.getInputs(), type.getInputs()));
  DenseMap<uint64_t, Value> scalars;
  for (auto [argument, lanes] : llvm::zip_equal(body.getArguments(), interpret(function, 1))) {
    Operation *elements = vector::ToElementsOp::create(b, argument);
    for (auto [lane, element] : llvm::zip_equal(lanes, elements->getResults()))
      scalars[lane.value_or(0)] = element;
  }
  for (auto [result, lanes] : llvm::zip_equal(returned, results)) {
    SmallVector<Value> elements;
    for (std::optional<uint64_t> lane : lanes) {
      if (!lane)
        return false;
      Value scalar = scalars.lookup(*lane);
      elements.push_back(scalar ? scalar
                                : arith::ConstantIntOp::create(b, static_cast<int64_t>(*lane), 64));
    }
    result = vector::FromElementsOp::create(b, result.getType(), elements);
  }
  terminator->setOperands(returned);
  function.setType(type);
  return true;
}

class LanesConfluenceTest : public LanesTest {};

TEST_P(LanesConfluenceTest, EqualTablesGiveEqualText) {
  unsigned compared = 0;
  forEachProgram(GetParam().kind, [&](func::FuncOp function) {
    OwningOpRef<func::FuncOp> respelled = function.clone();
    if (!spellLaneByLane(*respelled))
      return;
    OwningOpRef<func::FuncOp> original = function.clone();
    lanes::canonicalize(*original);
    lanes::canonicalize(*respelled);
    EXPECT_EQ(print(*original), print(*respelled));
    ++compared;
  });
  EXPECT_GT(compared, GetParam().count / 2);
}

TEST_P(LanesConfluenceTest, TheOrderOfMovementOpsDoesNotMatter) {
  forEachProgram(GetParam().kind, [](func::FuncOp function) {
    // Each op moves up to just after its last operand, which reverses the order of siblings.
    OwningOpRef<func::FuncOp> reordered = function.clone();
    Block &body = reordered->front();
    for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
      Operation *after = op.getPrevNode();
      while (after && !llvm::is_contained(after->getUsers(), &op))
        after = after->getPrevNode();
      if (after)
        op.moveAfter(after);
      else if (&op != &body.front())
        op.moveBefore(&body.front());
    }
    OwningOpRef<func::FuncOp> original = function.clone();
    lanes::canonicalize(*original);
    lanes::canonicalize(*reordered);
    EXPECT_EQ(print(*original), print(*reordered));
  });
}

INSTANTIATE_TEST_SUITE_P(, LanesConfluenceTest, testing::Values(Family{"Movement", {}, 1000}),
                         [](const auto &info) { return info.param.name; });

/// The canonical text of `function` with the lanes squared, either first or last.
std::string printSquared(func::FuncOp function, bool isFirst) {
  OwningOpRef<func::FuncOp> copy = function.clone();
  Block &body = copy->front();
  Operation *user = isFirst ? &body.front() : body.getTerminator();
  Value value = isFirst ? body.getArgument(0) : user->getOperand(0);
  OpBuilder builder(user);
  auto square = arith::MulIOp::create(builder, value.getLoc(), value, value);
  value.replaceUsesWithIf(square, [&](OpOperand &use) {
    return use.getOwner() == user || (isFirst && use.getOwner() != square);
  });
  lanes::canonicalize(*copy);
  return print(*copy);
}

class LanesElementwiseTest : public LanesTest {};

TEST_P(LanesElementwiseTest, ComputingBeforeOrAfterAMovementGivesEqualText) {
  forEachProgram(GetParam().kind, [](func::FuncOp function) {
    EXPECT_EQ(printSquared(function, true), printSquared(function, false));
  });
}

INSTANTIATE_TEST_SUITE_P(, LanesElementwiseTest,
                         testing::Values(Family{"OneSource", {.hasOneSource = true}, 1000}),
                         [](const auto &info) { return info.param.name; });

} // namespace
} // namespace pleat::test
