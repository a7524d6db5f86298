#include "Dialect/Array/Lower/Lower.h"

#include "Dialect/Array/Lower/Lowerings.h"
#include "Support/Assertions.h"
#include "Support/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace pleat::array {
namespace {

Value logAddExp(Routine &b, Value x, Value y) {
  Value gap = math::AbsFOp::create(b, b.subtract(x, y));
  Value excess = math::Log1pOp::create(b, math::ExpOp::create(b, b.make<arith::NegFOp>(gap)));
  // The gap between equal infinities is NaN.
  excess = b.select(b.is(x, FloatTest::OEQ, y), b.real(x.getType(), std::numbers::ln2), excess);
  return b.add(b.make<arith::MaximumFOp>(x, y), excess);
}

template <typename OfFloats, typename OfTruths, typename OfSigned, typename OfUnsigned = OfSigned>
Value applyByType(Routine &b, Value x, Value y, bool isUnsigned) {
  Type element = getElementTypeOrSelf(x);
  if (isa<FloatType>(element))
    return b.make<OfFloats>(x, y);
  if (element.isInteger(1))
    return b.make<OfTruths>(x, y);
  return isUnsigned ? b.make<OfUnsigned>(x, y) : b.make<OfSigned>(x, y);
}

void lowerOp(Operation *op, const CodegenOptions &options) {
  Routine b(op, options);
  Values results =
      TypeSwitch<Operation *, Values>(op)
          .Case<SortOp, TopKOp, ScatterOp, ScanOp, AttentionOp, FftOp, ThreefryOp, NonzeroOp>(
              [&](auto known) { return lower(b, known); })
          .DefaultUnreachable("each op has a lowering");
  for (auto [value, type] : llvm::zip_equal(results, op->getResultTypes()))
    value = b.castTo(value, type);
  replaceOp(op, results);
}

} // namespace

Value combine(Routine &b, Combiner combiner, Value earlier, Value later, bool isUnsigned) {
  using namespace arith;
  switch (combiner) {
  case Combiner::Set:
    return later;
  case Combiner::Add:
    return applyByType<AddFOp, OrIOp, AddIOp>(b, earlier, later, isUnsigned);
  case Combiner::Mul:
    return applyByType<MulFOp, AndIOp, MulIOp>(b, earlier, later, isUnsigned);
  case Combiner::Max:
    return applyByType<MaximumFOp, OrIOp, MaxSIOp, MaxUIOp>(b, earlier, later, isUnsigned);
  case Combiner::Min:
    return applyByType<MinimumFOp, AndIOp, MinSIOp, MinUIOp>(b, earlier, later, isUnsigned);
  case Combiner::LogAddExp:
    return logAddExp(b, earlier, later);
  }
  llvm_unreachable("there is no other combiner");
}

Value convertTo(Routine &b, Value number, Type element) {
  Type from = getElementTypeOrSelf(number), type = withElement(number.getType(), element);
  if (from == element)
    return number;
  return from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth()
             ? b.make<arith::ExtFOp>(type, number)
             : b.make<arith::TruncFOp>(type, number);
}

LogicalResult lowerArrayOps(ModuleOp module, const CodegenOptions &options) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    // A program cannot vouch for itself.
    op->removeDiscardableAttr(kTrustedTag);
    if (isa_and_present<ArrayDialect>(op->getDialect()))
      ops.push_back(op);
  });
  // An op's assertions would keep it alive.
  for (Operation *&op : llvm::reverse(ops))
    if (op->use_empty())
      std::exchange(op, nullptr)->erase();
  for (Operation *op : ops)
    if (op)
      lowerOp(op, options);
  return success();
}

} // namespace pleat::array
