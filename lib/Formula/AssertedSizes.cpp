#include "Formula/AssertedSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

bool isEarlier(Value value, Value other) {
  Operation *op = value.getDefiningOp(), *next = other.getDefiningOp();
  return next && (!op || runsBefore(op, next->getBlock(), next->getIterator()));
}

/// The size is on the left of `predicate`, or else on its right.
void confineRange(Range &range, arith::CmpIPredicate predicate, bool isLeft, int64_t limit) {
  using enum arith::CmpIPredicate;
  if (llvm::AbsoluteValue(limit) > INT32_MAX ||
      !llvm::is_contained({eq, sle, slt, sge, sgt}, predicate))
    return;
  int64_t gap = predicate == slt || predicate == sgt;
  bool isAtMost = (predicate == sle || predicate == slt) == isLeft;
  if (predicate == eq || isAtMost)
    range.high = std::min(range.high, limit - gap);
  if (predicate == eq || !isAtMost)
    range.low = std::max(range.low, limit + gap);
}

} // namespace

bool runsBefore(Operation *op, Block *block, Block::iterator point) {
  while (block && block != op->getBlock()) {
    point = block->getParentOp()->getIterator();
    block = block->getParentOp()->getBlock();
  }
  return block && (point == block->end() || op->isBeforeInBlock(&*point));
}

AssertedSize findAssertedSize(Value size, const OpBuilder &builder) {
  auto hasRun = [&](Operation *op) {
    return runsBefore(op, builder.getInsertionBlock(), builder.getInsertionPoint());
  };
  auto isAsserted = [&](Operation *user) { return isa<cf::AssertOp>(user) && hasRun(user); };
  AssertedSize found{size};
  llvm::SmallSetVector<Value, 8> equals;
  equals.insert(size);
  DenseSet<std::pair<Value, int64_t>> dimensions;
  for (size_t next = 0; next < equals.size(); ++next) {
    Value value = equals[next];
    if (isEarlier(value, found.value))
      found.value = value;
    auto dim = value.getDefiningOp<memref::DimOp>();
    if (std::optional<int64_t> axis = dim ? dim.getConstantIndex() : std::nullopt;
        axis && dimensions.insert({dim.getSource(), *axis}).second)
      for (Operation *user : dim.getSource().getUsers())
        if (auto other = dyn_cast<memref::DimOp>(user);
            other && other.getConstantIndex() == axis && hasRun(other))
          equals.insert(other);
    for (Operation *user : value.getUsers()) {
      auto test = dyn_cast<arith::CmpIOp>(user);
      if (!test || llvm::none_of(test->getUsers(), isAsserted))
        continue;
      bool isLeft = test.getLhs() == value;
      Value other = isLeft ? test.getRhs() : test.getLhs();
      if (std::optional<int64_t> limit = getConstantIntValue(other))
        confineRange(found.range, test.getPredicate(), isLeft, *limit);
      else if (test.getPredicate() == arith::CmpIPredicate::eq)
        equals.insert(other);
    }
  }
  // Code after assertions that contradict each other never runs.
  if (found.range.low > found.range.high)
    found.range = {};
  return found;
}

} // namespace pleat::schedule
