// The steps from a kernel to SPIR-V, in the order in which they run. All but the last leave
// upstream ops, ever fewer kinds of them, so that the last is a plain translation.

#ifndef PLEAT_SPIRV_STEPS_H
#define PLEAT_SPIRV_STEPS_H

#include "Target/Device.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace pleat::vulkan {

enum class Space : uint8_t { Buffer, Workgroup, Private };

/// An array of scalars or vectors through which a kernel reaches memory. Several may show one
/// storage buffer, as SPIR-V has no pointer casts.
struct Window {
  Space space;
  mlir::Type cell;
  /// Of a buffer.
  int binding = 0;
  bool isRead = false;
  bool isWritten = false;
  bool isAliased = false;
  /// Of any other memory.
  int64_t cells = 0;
  mlir::DenseElementsAttr contents;
};

struct Kernel {
  mlir::func::FuncOp function;
  llvm::SmallVector<int32_t, 3> blockSize;
  /// Whether two of its bindings may be one buffer.
  bool mayAlias = false;
  bool isOneInvocation = false;
  /// The other arguments are push constants. A window of vectors is a memref with a row for each.
  llvm::MapVector<mlir::Value, Window> windows;
};

/// Whether the device computes in `element`. What it does not is carried as the low bits of an
/// integer, whose other bits mean nothing.
bool isNative(const Device &device, mlir::Type element);

/// Whether `op` computes with its integer operands as signed numbers.
bool takesSigned(mlir::Operation *op);

/// Says that `op` has no translation, and why, if there is more to say.
mlir::LogicalResult refuse(mlir::Operation *op, const llvm::Twine &reason = "");

/// Makes a function of each kernel of a `gpu.module`. It calls nothing, and the ops of the affine
/// and index dialects become arith.
mlir::FailureOr<std::vector<Kernel>> structureKernels(mlir::Operation *module);

/// Turns copies into loops, and masked and indexed accesses into a branch for each lane.
void expandAccesses(mlir::func::FuncOp function);

/// Leaves no view of memory. Each access then takes one index, on a cast of an argument, an
/// allocation or a global.
mlir::LogicalResult flattenViews(mlir::func::FuncOp function);

struct Workspace {
  int64_t bytes = 0;
  /// The constants at its start.
  std::string data;
};

/// Moves large arrays into a last buffer argument, if the device has a binding left for it.
Workspace makeWorkspace(Kernel &kernel, const Device &device);

/// Of an allocation or a global.
int64_t bytesOfArray(mlir::Value memory);
/// The bytes of what a `memref.get_global` names. Only vector constants are globals in a kernel.
std::string layOutConstant(mlir::Operation *op);

/// Makes each access one of whole cells of a window, or of one lane of a cell.
mlir::LogicalResult openWindows(Kernel &kernel, const Device &device);

/// Leaves only arithmetic that is one instruction, and that means the same in Vulkan as in MLIR.
void legalizeArithmetic(mlir::func::FuncOp function, const Device &device);

/// Keeps a driver from simplifying arithmetic on zeros.
void hideConstants(Kernel &kernel, const Device &device);

/// Builds the `spirv.module` before `module`.
mlir::LogicalResult translateKernels(mlir::Operation *module, llvm::ArrayRef<Kernel> kernels,
                                     const Device &device);

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_STEPS_H
