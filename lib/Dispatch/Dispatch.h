// The split of a program between a GPU and its host; see docs/reference/vulkan.md.

#ifndef PLEAT_DISPATCH_DISPATCH_H
#define PLEAT_DISPATCH_DISPATCH_H

#include "ABI/Parameters.h"
#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Leaves one `gpu.module` of kernels. What the host does to call each entry moves into attributes
/// of the module.
void buildDispatchPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// What a host needs besides the kernels.
struct Dispatches {
  /// JSON.
  std::string description;
  /// The first contents of the globals, and a module for each kernel.
  std::string data;
  std::optional<Parameters> parameters;
};

/// Reads the attributes that `buildDispatchPipeline` left. The kernels need `features`.
Dispatches takeDispatches(mlir::ModuleOp module, llvm::ArrayRef<std::string> features,
                          const llvm::StringMap<std::string> &kernels);

} // namespace pleat

#endif // PLEAT_DISPATCH_DISPATCH_H
