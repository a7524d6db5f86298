// Exact formulas for the ops that Vulkan lacks, or defines more loosely than MLIR.

#ifndef PLEAT_SPIRV_FORMULAS_H
#define PLEAT_SPIRV_FORMULAS_H

#include "Spirv/KernelBuilder.h"

namespace pleat::vulkan {

/// From f16 or bf16 to f32, by way of the bits alone.
mlir::Value widenFloat(KernelBuilder &b, mlir::Value narrow);
/// From f32 to f16 or bf16, to nearest even, by way of the bits alone.
mlir::Value narrowFloat(KernelBuilder &b, mlir::Value wide, mlir::Type element);

/// The results of an op, if it needs a formula even in a type that the device has.
std::optional<Values> expandOp(KernelBuilder &b, mlir::Operation *each);

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_FORMULAS_H
