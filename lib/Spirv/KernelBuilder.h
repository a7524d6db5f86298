#ifndef PLEAT_SPIRV_KERNELBUILDER_H
#define PLEAT_SPIRV_KERNELBUILDER_H

#include "Support/Elements.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace pleat::vulkan {

using FloatTest = mlir::arith::CmpFPredicate;
using IntTest = mlir::arith::CmpIPredicate;
using Values = llvm::SmallVector<mlir::Value>;

/// The bits of each element of `type`. An index has 32.
unsigned widthOf(mlir::Type type);
/// A scalar has one.
int64_t countLanes(mlir::Type type);
/// One lane is a scalar.
mlir::Type withLanes(mlir::Type element, int64_t lanes);

void replaceOp(mlir::Operation *op, mlir::ValueRange values);

/// Builds arithmetic on scalars and vectors alike, and folds it as it goes.
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit KernelBuilder(mlir::Operation *before, Listener *listener = nullptr)
      : ImplicitLocOpBuilder(before->getLoc(), before, listener) {}

  template <typename Op, typename... Operands>
  mlir::Value make(Operands... operands) {
    return folded<Op>(*this, operands...);
  }

  template <typename Op>
  mlir::Value with(mlir::Value left, int64_t right) {
    return make<Op>(left, integer(left.getType(), right));
  }

  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value index(int64_t value) { return integer(getIndexType(), value); }
  mlir::Value real(mlir::Type type, double value);

  mlir::Value is(mlir::Value left, IntTest test, int64_t right);
  mlir::Value is(mlir::Value left, FloatTest test, mlir::Value right);
  mlir::Value select(mlir::Value condition, mlir::Value then, mlir::Value otherwise);

  /// Extends or truncates each integer or index to `element`.
  mlir::Value resize(mlir::Value value, mlir::Type element, bool isSigned = false);
  /// Each element as a signless integer of its width.
  mlir::Value bitsOf(mlir::Value value);
  /// The low bits of each integer as an `element`.
  mlir::Value fromBits(mlir::Value bits, mlir::Type element);
  /// The same bits as a scalar or vector of another shape. The first lane has the lowest.
  mlir::Value repack(mlir::Value value, mlir::Type type);

  Values lanesOf(mlir::Value value);
  mlir::Value join(mlir::ValueRange lanes, mlir::Type type);
  /// `count` lanes from `first` on.
  mlir::Value slice(mlir::Value value, int64_t first, int64_t count);

  /// Builds only the side that is taken, if that is known.
  Values branch(mlir::Value condition, mlir::TypeRange types, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  Values repeatWhile(mlir::ValueRange state,
                     llvm::function_ref<mlir::Value(mlir::ValueRange)> holds,
                     llvm::function_ref<Values(mlir::ValueRange)> step);
  /// Copies the ops of `block`, and gives the operands of its terminator.
  Values cloneBlock(mlir::Block &block, mlir::ValueRange arguments);
};

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_KERNELBUILDER_H
