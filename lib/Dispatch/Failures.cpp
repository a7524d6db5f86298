// A kernel cannot stop. It notes its first failure in a buffer that the host reads. What a failed
// assertion was to guard is then skipped: the rest of its invocation, and all later kernels.

#include "ABI/Json.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/Assertions.h"
#include "Support/Steps.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// The words of the status: the failure, whether nothing more may run, and a zero that no compiler
/// can know. A kernel with a barrier never halts, so its invocations all see one value there.
enum Word : uint8_t { Failure, Halted, Zero, WordCount };

/// A remainder of floats may become a loop over the bits of an exponent.
constexpr double kMostTripsOfMath = 2048;
/// An op on no more lanes than this never becomes a loop.
constexpr double kMostUnrolledLanes = 64;

/// More than the trips of all the loops that `op` holds or may become.
double boundTrips(Operation *op) {
  double trips = 1;
  for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (auto vector = dyn_cast<VectorType>(type))
      trips = std::max(trips, static_cast<double>(vector.getNumElements()));
  if (isa<math::MathDialect>(op->getDialect()) || isa<arith::RemFOp>(op))
    return trips * (isa<arith::RemFOp>(op) ? kMostTripsOfMath : 64);
  double inner = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner += boundTrips(&nested);
  if (auto loop = dyn_cast<LoopLikeOpInterface>(op)) {
    std::optional<uint64_t> count = tripCount(loop);
    return count ? (static_cast<double>(*count) + 1) * (inner + 1) : INFINITY;
  }
  return (trips > kMostUnrolledLanes ? trips : 0) + inner;
}

Value makeStatus(func::FuncOp function) {
  auto b = FoldingBuilder::atBlockBegin(function.getLoc(), &function.front());
  Value status = memref::AllocOp::create(b, bufferOf(b.getI32Type()), b.index(WordCount));
  Value zero = arith::ConstantIntOp::create(b, 0, 32);
  for (Word word : {Failure, Halted, Zero})
    storeElement(b, zero, status, b.index(word));
  return status;
}

Value read(FoldingBuilder &b, Value status, Word word) {
  return loadElement(b, b.getI32Type(), status, b.index(word));
}

Value isClear(FoldingBuilder &b, Value status, Word word = Failure) {
  return b.is(read(b, status, word), IntTest::eq, 0);
}

/// Makes `ops`, which are neighbours, run only until the function has halted.
void skipOnceHalted(ArrayRef<Operation *> ops, Value status) {
  if (llvm::all_of(ops, isPure))
    return;
  SetVector<Operation *> skipped;
  Values results;
  Block *block = ops.front()->getBlock();
  Operation *end = ops.back()->getNextNode();
  for (Operation *op : ops) {
    // Constants, views and private arrays stay in sight of all their uses.
    bool stays = (isPure(op) || isa<memref::AllocaOp>(op)) && op->getNumRegions() == 0 &&
                 llvm::none_of(op->getOperands(), [&](Value value) {
                   return skipped.contains(value.getDefiningOp());
                 });
    if (!stays)
      skipped.insert(op);
  }
  auto isOutside = [&](OpOperand &use) {
    return !skipped.contains(block->findAncestorOpInBlock(*use.getOwner()));
  };
  for (Operation *op : skipped)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUses(), isOutside))
        results.push_back(result);
  FoldingBuilder b(ops.front()->getLoc(), end);
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(), isClear(b, status, Halted),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [result, outside] : llvm::zip_equal(results, branch.getResults()))
    result.replaceUsesWithIf(outside, isOutside);
  for (Operation *op : skipped)
    op->moveBefore(branch.thenBlock(), branch.thenBlock()->end());
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, results);
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, llvm::map_to_vector(results, [&](Value result) -> Value {
                         return ub::PoisonOp::create(b, result.getType());
                       }));
}

bool halts(Operation *root) {
  return anyOp(root, [](cf::AssertOp op) { return !op->hasAttr(kProtectedTag); });
}

/// Skips what follows each op that may halt. With `fromStart`, also what comes before the first.
void guard(Block &block, Value status, bool fromStart) {
  SmallVector<Operation *> stretch;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
    if (fromStart)
      stretch.push_back(op);
    if (!halts(op))
      continue;
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        guard(inner, status, isa<LoopLikeOpInterface>(op));
    skipOnceHalted(std::exchange(stretch, {}), status);
    fromStart = true;
  }
  skipOnceHalted(stretch, status);
}

/// Once an invocation has spent its trips, each loop ends after one. So a last loop of two tells.
Value ranAllLoops(FoldingBuilder &b, Value status) {
  Value zero = arith::ConstantIntOp::create(b, 0, 32), one = arith::ConstantIntOp::create(b, 1, 32);
  Value unknown = read(b, status, Zero);
  Value trips = b.plus(unknown, arith::ConstantIntOp::create(b, 2, 32));
  auto loop = scf::ForOp::create(
      b, zero, trips, one, zero, [](OpBuilder &inside, Location loc, Value trip, ValueRange sum) {
        scf::YieldOp::create(inside, loc, Value(arith::AddIOp::create(inside, loc, sum[0], trip)));
      });
  return b.is(loop.getResult(0), IntTest::ne, zero);
}

} // namespace

int Failures::number(const std::string &message) {
  auto [place, isNew] = numbers.try_emplace(message, messages.size() + 1);
  if (isNew)
    messages.push_back(asUnicode(message));
  return place->second;
}

void Failures::lower(gpu::LaunchOp launch, HostFunction &function, const Device &device) {
  bool mayBeCut =
      device.maxLoopTrips > 0 && boundTrips(launch) >= static_cast<double>(device.maxLoopTrips);
  if (!function.status && (mayBeCut || !collect<cf::AssertOp>(launch).empty()))
    function.status = makeStatus(function.op);
  if (!function.status)
    return;
  guard(launch.getBody().front(), function.status, function.mayHalt);
  function.mayHalt |= halts(launch);
  // What this kernel or an earlier one asserted may be what ends a loop. Invocations that meet must
  // stay in step.
  if (collect<gpu::BarrierOp>(launch).empty() && collect<gpu::ShuffleOp>(launch).empty()) {
    launch.walk([&](scf::ConditionOp test) {
      FoldingBuilder b(test);
      test.getConditionMutable().set(
          arith::AndIOp::create(b, test.getCondition(), isClear(b, function.status)));
    });
  }
  if (mayBeCut) {
    FoldingBuilder b(launch.getLoc(), launch.getBody().front().getTerminator());
    cf::AssertOp::create(b, ranAllLoops(b, function.status),
                         "this device cuts an invocation's loops off after " +
                             std::to_string(device.maxLoopTrips) +
                             " trips in all, and this kernel needs more")
        ->setAttr(kProtectedTag, b.getUnitAttr());
  }
  for (cf::AssertOp assertion : collect<cf::AssertOp>(launch)) {
    FoldingBuilder b(assertion);
    b.enterIf(arith::XOrIOp::create(b, assertion.getArg(), b.truth(true)));
    if (halts(assertion))
      storeElement(b, arith::ConstantIntOp::create(b, 1, 32), function.status, b.index(Halted));
    b.enterIf(isClear(b, function.status));
    Value failure = arith::ConstantIntOp::create(
        b, number(describePlace(b.getLoc()) + assertion.getMsg().str()), 32);
    storeElement(b, failure, function.status, b.index(Failure));
    assertion.erase();
  }
}

} // namespace pleat::dispatch
