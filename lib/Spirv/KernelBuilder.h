#ifndef PLEAT_SPIRV_KERNELBUILDER_H
#define PLEAT_SPIRV_KERNELBUILDER_H

#include "Support/Elements.h"
#include "Support/FoldingBuilder.h"
#include "Upstream/Fold.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace pleat::vulkan {

/// The bits of each element of `type`. An index has 32.
unsigned widthOf(mlir::Type type);
/// A scalar has one.
int64_t countLanes(mlir::Type type);
/// One lane is a scalar.
mlir::Type withLanes(mlir::Type element, int64_t lanes);

/// Adds the casts and the lanes of a kernel, in which an index has 32 bits.
class KernelBuilder : public FoldingBuilder {
public:
  using FoldingBuilder::FoldingBuilder;

  /// Extends with zeros, unless told otherwise.
  mlir::Value resize(mlir::Value value, mlir::Type element, bool isSigned = false) {
    return castInteger(value, element, isSigned);
  }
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

  Values repeatWhile(mlir::ValueRange state,
                     llvm::function_ref<mlir::Value(mlir::ValueRange)> holds,
                     llvm::function_ref<Values(mlir::ValueRange)> step);
};

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_KERNELBUILDER_H
