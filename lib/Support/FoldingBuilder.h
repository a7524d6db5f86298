// The idioms of building IR that the stages share.

#ifndef PLEAT_SUPPORT_FOLDINGBUILDER_H
#define PLEAT_SUPPORT_FOLDINGBUILDER_H

#include "Support/Elements.h"
#include "Support/Ops.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pleat {

using FloatTest = mlir::arith::CmpFPredicate;
using IntTest = mlir::arith::CmpIPredicate;
using Values = llvm::SmallVector<mlir::Value>;

/// Builds arithmetic on scalars and vectors alike, and applies the listed folds as it goes.
class FoldingBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  explicit FoldingBuilder(mlir::Operation *before, Listener *listener = nullptr)
      : ImplicitLocOpBuilder(before->getLoc(), before, listener) {}
  static FoldingBuilder after(Value value);
  static FoldingBuilder atBlockBegin(mlir::Location loc, mlir::Block *block) {
    return {loc, OpBuilder::atBlockBegin(block)};
  }
  /// Builds before `op`, and with its location.
  void moveTo(mlir::Operation *op);

  //===--- Arithmetic ---===//

  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return folded<Op>(*this, operands...);
  }
  template <typename Op>
  Value with(Value left, int64_t right) {
    return make<Op>(left, integer(left.getType(), right));
  }

  /// A constant with `element` in every lane.
  Value uniform(mlir::Type type, mlir::TypedAttr element);
  /// Keeps the low bits of `number`.
  Value integer(mlir::Type type, int64_t number);
  Value real(mlir::Type type, double number);
  Value index(int64_t number) { return integer(getIndexType(), number); }
  Value truth(bool holds) { return integer(getI1Type(), holds); }
  Value valueOf(mlir::OpFoldResult index);
  Values valuesOf(llvm::ArrayRef<mlir::OpFoldResult> indices);

  Value plus(Value left, Value right) { return make<mlir::arith::AddIOp>(left, right); }
  Value minus(Value left, Value right) { return make<mlir::arith::SubIOp>(left, right); }
  Value times(Value left, Value right) { return make<mlir::arith::MulIOp>(left, right); }
  Value is(Value left, IntTest test, Value right);
  Value is(Value left, IntTest test, int64_t right);
  Value is(Value left, FloatTest test, Value right);
  Value select(Value condition, Value then, Value otherwise);
  /// A condition that is null always holds.
  Value both(Value left, Value right);

  /// Extends or truncates each integer or index to `element`.
  Value castInteger(Value value, mlir::Type element, bool isSigned = true);
  /// An `unrealized_conversion_cast`.
  Value relabel(mlir::Type type, Value value);

  //===--- Sizes ---===//

  /// Of a ranked tensor or memref: all, or those that its type leaves open.
  Values sizesOf(Value shaped) { return valuesOf(foldedSizes(*this, getLoc(), shaped)); }
  Values dynamicSizesOf(Value shaped);
  /// The size of a dimension, times `vscale` if it is scalable.
  Value sizeOf(mlir::VectorType type, size_t dim);

  //===--- Control flow ---===//

  /// Goes on inside a new loop from zero to `end`, and gives its counter.
  Value enterLoop(Value end);
  void enterIf(Value condition);
  /// A loop from zero to `end` that passes a value from each `step(counter, value)` to the next.
  Value accumulate(Value end, Value start, llvm::function_ref<Value(Value, Value)> step);
  /// Builds only the side that is taken, if that is known.
  Values branch(Value condition, mlir::TypeRange types, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  /// Copies the ops of `block`, and gives the operands of its terminator.
  Values cloneBlock(mlir::Block &block, mlir::ValueRange arguments);
};

/// Makes `op` take and give `wide` elements in place of those that are narrow, with a cast on
/// either side.
template <typename Widen, typename Narrow>
void computeIn(mlir::Type wide, mlir::Operation *op,
               llvm::function_ref<bool(mlir::Type)> isNarrow) {
  mlir::Operation *root = withItsMask(op);
  FoldingBuilder b(op->getLoc(), root);
  for (mlir::OpOperand &operand : op->getOpOperands())
    if (mlir::Type type = operand.get().getType(); isNarrow(type))
      operand.set(Widen::create(b, withElement(type, wide), operand.get()));
  b.setInsertionPointAfter(root);
  for (auto [inner, result] : llvm::zip_equal(op->getResults(), root->getResults())) {
    mlir::Type type = result.getType();
    if (!isNarrow(type))
      continue;
    result.setType(withElement(type, wide));
    inner.setType(result.getType());
    auto narrowed = Narrow::create(b, type, result);
    result.replaceAllUsesExcept(narrowed, narrowed);
  }
}

} // namespace pleat

#endif // PLEAT_SUPPORT_FOLDINGBUILDER_H
