// The steps of the `dispatch` stage, in the order in which they run.

#ifndef PLEAT_DISPATCH_STEPS_H
#define PLEAT_DISPATCH_STEPS_H

#include "ABI/Signature.h"
#include "Target/Device.h"
#include "Weights/Layout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/JSON.h"

namespace pleat::dispatch {

/// One exported function, as its host runs it.
struct HostFunction {
  mlir::func::FuncOp op;
  Signature signature;
  /// If it prepares a weight, the number of that step.
  std::optional<int64_t> step;
  /// The buffer in which kernels leave the number of a failure. Null if none can fail.
  mlir::Value status;
  /// Whether one of the kernels so far may fail so that later ones must not run.
  bool mayHalt = false;
};

inline bool isInLaunch(mlir::Operation *op) { return op->getParentOfType<mlir::gpu::LaunchOp>(); }

/// Whether `op` starts or stops the clock of a profile.
bool isProbe(mlir::Operation *op);

/// Begins the message for what a device cannot do.
inline mlir::InFlightDiagnostic refuse(mlir::Operation *op) {
  return mlir::emitError(op->getLoc()) << "a Vulkan device cannot ";
}

/// Leaves no control flow but `scf.for`, `scf.while` and `scf.if`.
mlir::LogicalResult nestBranches(mlir::func::FuncOp function);

/// Makes for each entry, and each step of the weights, a function that allocates and returns its
/// results, and has no calls and only nested branches.
mlir::FailureOr<std::vector<HostFunction>> makeHostFunctions(mlir::ModuleOp module);

/// Leaves only buffers, and views that are cast straight from one for an access. For each operand
/// the function then takes a buffer with the dynamic sizes and strides, or returns one with all the
/// sizes.
mlir::LogicalResult lowerViews(HostFunction &function, mlir::SymbolTable &symbols);

/// Folds what lies outside the launches, and takes allocations out of loops that have no launch.
void simplifyHost(mlir::func::FuncOp function);

/// Moves into launches of one invocation all that the host does not do itself. A launch then
/// captures only buffers and the host's integers.
mlir::LogicalResult partition(mlir::func::FuncOp function);

/// Checks that each `index` in an argument fits, if a kernel loads from there.
void checkIndexArguments(const HostFunction &function);

/// The messages of what may fail in kernels. A kernel reports one by its position, from 1.
class Failures {
public:
  /// Replaces the assertions in `launch` by stores to the function's status.
  void lower(mlir::gpu::LaunchOp launch, HostFunction &function, const Device &device);

  std::vector<std::string> messages;

private:
  int number(const std::string &message);

  llvm::StringMap<int> numbers;
};

/// Makes the launch capture no more buffers and words than the device can be given. A word is an
/// `index` or an `i32`.
mlir::LogicalResult fitOperands(mlir::gpu::LaunchOp launch, const HostFunction &function,
                                const Device &device);

/// Turns launches into calls of kernels, one for all that have the same code.
class KernelOutliner {
public:
  KernelOutliner(mlir::ModuleOp module, const Device &device);

  mlir::LogicalResult outline(mlir::gpu::LaunchOp launch, llvm::StringRef function);
  /// Adds `kernels` and `limits`.
  void describe(llvm::json::Object &description);

private:
  mlir::gpu::GPUModuleOp kernels;
  const Device &device;
  llvm::StringMap<mlir::gpu::GPUFuncOp> byCode;
};

/// The globals that functions use, with their first contents.
class Globals {
public:
  Globals(mlir::SymbolTable &symbols, const Device &device, const weights::Layout &layout);

  /// The name of its buffer.
  mlir::FailureOr<std::string> use(mlir::memref::GetGlobalOp op);

  /// `preparations` has the place in its list of each step's function.
  llvm::json::Array describeWeights(const llvm::DenseMap<int64_t, int64_t> &preparations) const;

  llvm::json::Array described;
  std::string data;

private:
  mlir::SymbolTable &symbols;
  const Device &device;
  const weights::Layout &layout;
  llvm::DenseMap<mlir::Operation *, std::string> names;
};

/// Spells an outlined function in the format of the description.
mlir::FailureOr<llvm::json::Object> describe(HostFunction &function, Globals &globals,
                                             const Device &device);

} // namespace pleat::dispatch

#endif // PLEAT_DISPATCH_STEPS_H
