#ifndef PLEAT_SPIRV_INSTRUCTIONS_H
#define PLEAT_SPIRV_INSTRUCTIONS_H

#include "Spirv/KernelBuilder.h"
#include "Spirv/ModuleWriter.h"

namespace pleat::vulkan {

/// Translates an op that only computes, given its operands and the carrier of its first result.
/// Gives nothing for an op that has no translation.
Values translateComputation(ModuleWriter &b, mlir::Operation *op, mlir::ValueRange operands,
                            mlir::Type type);

} // namespace pleat::vulkan

#endif // PLEAT_SPIRV_INSTRUCTIONS_H
