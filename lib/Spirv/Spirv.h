// The last stage for a GPU: from device kernels to a SPIR-V module for Vulkan 1.2.

#ifndef PLEAT_SPIRV_SPIRV_H
#define PLEAT_SPIRV_SPIRV_H

#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <string>
#include <vector>

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Replaces the `gpu.module`, whose vectors all fit a register, by a `spirv.module` with an entry
/// point of the same name for each kernel.
///
/// A kernel's memref arguments are the storage buffers of set 0, bound in their order. Each is a
/// whole dense buffer, padded to a multiple of 16 bytes; if its size is dynamic, the kernel may not
/// ask for it. Elements lie as on a CPU: i1 and i4 take a byte, and `index` takes eight.
/// The other arguments are push constants, in order and at natural alignment. An `index`, or a
/// number of fewer than 32 bits, lies in the low bits of 32.
void buildSpirvPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

struct SpirvBinary {
  /// The whole module if it was kept, and one for each entry point.
  std::string bytes;
  llvm::StringMap<std::string> kernels;
  /// What the device must have, by the names of docs/reference/vulkan-format.md, sorted.
  std::vector<std::string> features;
};

/// `module` is the output of `buildSpirvPipeline`. Splitting it spares a driver from reading all
/// kernels for each pipeline.
llvm::Expected<SpirvBinary> serializeSpirv(mlir::ModuleOp module, bool keepsWhole);

} // namespace pleat

#endif // PLEAT_SPIRV_SPIRV_H
