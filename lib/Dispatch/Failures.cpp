// A kernel cannot stop. It notes its first failure in a buffer that the host reads, and goes on.

#include "ABI/Json.h"
#include "Dispatch/Buffers.h"
#include "Dispatch/Steps.h"
#include "Support/Steps.h"
#include "Upstream/Sizes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pleat::dispatch {
namespace {

/// The words of the status: the failure, and a zero that no compiler can know.
enum Word : uint8_t { Failure, Zero, WordCount };

/// A remainder of floats may become a loop over the bits of an exponent.
constexpr double kMostTripsOfMath = 2048;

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
    return count ? (static_cast<double>(*count) + 1) * inner : INFINITY;
  }
  return trips + inner;
}

Value makeStatus(func::FuncOp function) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  Value status = memref::AllocOp::create(b, bufferOf(b.getI32Type()),
                                         Value(arith::ConstantIndexOp::create(b, WordCount)));
  Value zero = arith::ConstantIntOp::create(b, 0, 32);
  for (Word word : {Failure, Zero})
    storeElement(b, zero, status, arith::ConstantIndexOp::create(b, word));
  return status;
}

Value read(ImplicitLocOpBuilder &b, Value status, Word word) {
  return loadElement(b, b.getI32Type(), status, arith::ConstantIndexOp::create(b, word));
}

Value isClear(ImplicitLocOpBuilder &b, Value status) {
  Value failure = read(b, status, Failure);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, failure,
                               arith::ConstantIntOp::create(b, 0, 32));
}

void enterIf(ImplicitLocOpBuilder &b, Value condition) {
  b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
}

/// Once an invocation has spent its trips, each loop ends after one. So a last loop of two tells.
Value ranAllLoops(ImplicitLocOpBuilder &b, Value status) {
  Value zero = arith::ConstantIntOp::create(b, 0, 32), one = arith::ConstantIntOp::create(b, 1, 32);
  Value unknown = read(b, status, Zero);
  Value trips = arith::AddIOp::create(b, unknown, arith::ConstantIntOp::create(b, 2, 32));
  auto loop = scf::ForOp::create(
      b, zero, trips, one, zero, [](OpBuilder &inside, Location loc, Value trip, ValueRange sum) {
        scf::YieldOp::create(inside, loc, Value(arith::AddIOp::create(inside, loc, sum[0], trip)));
      });
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, loop.getResult(0), zero);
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
  // What this kernel or an earlier one asserted may be what ends a loop. Invocations that meet must
  // stay in step.
  if (collect<gpu::BarrierOp>(launch).empty()) {
    launch.walk([&](scf::ConditionOp test) {
      ImplicitLocOpBuilder b(test.getLoc(), test);
      test.getConditionMutable().set(
          arith::AndIOp::create(b, test.getCondition(), isClear(b, function.status)));
    });
  }
  if (mayBeCut) {
    ImplicitLocOpBuilder b(launch.getLoc(), launch.getBody().front().getTerminator());
    cf::AssertOp::create(b, ranAllLoops(b, function.status),
                         "this device cuts an invocation's loops off after " +
                             std::to_string(device.maxLoopTrips) +
                             " trips in all, and this kernel needs more");
  }
  for (cf::AssertOp assertion : collect<cf::AssertOp>(launch)) {
    ImplicitLocOpBuilder b(assertion.getLoc(), assertion);
    enterIf(b, arith::XOrIOp::create(b, assertion.getArg(), arith::ConstantIntOp::create(b, 1, 1)));
    enterIf(b, isClear(b, function.status));
    Value failure = arith::ConstantIntOp::create(
        b, number(describePlace(b.getLoc()) + assertion.getMsg().str()), 32);
    storeElement(b, failure, function.status, arith::ConstantIndexOp::create(b, Failure));
    assertion.erase();
  }
}

} // namespace pleat::dispatch
