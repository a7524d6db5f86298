#ifndef PLEAT_SPIRV_KERNELACCESS_H
#define PLEAT_SPIRV_KERNELACCESS_H

#include "Support/Elements.h"

#include "mlir/IR/Operation.h"
#include "mlir/IR/ValueRange.h"

namespace pleat::vulkan {

/// A load or a store, of a matrix too, or an atomic update.
struct KernelAccess {
  static std::optional<KernelAccess> of(mlir::Operation *each);

  mlir::Operation *op;
  mlir::OpOperand *memory;
  mlir::MutableOperandRange indices;
  /// What is loaded, stored or updated.
  mlir::Type type;
  mlir::Value stored;
  bool isAtomic = false;
  /// In bytes, as the op promises it.
  uint64_t alignment = 1;
};

/// Finds a power of two of which an integer is always a multiple.
class Multiples {
public:
  int64_t of(mlir::Value value, int depth = 0);

private:
  int64_t derive(mlir::Value value, int depth);

  llvm::DenseMap<mlir::Value, int64_t> known;
};

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_KERNELACCESS_H
