#ifndef PLEAT_RUNTIME_DEVICEKERNEL_H
#define PLEAT_RUNTIME_DEVICEKERNEL_H

#include "Driver/Compiler.h"
#include "Runtime/Callee.h"

namespace pleat {

class WeightSource;

namespace vulkan {
struct PhysicalDevice;
} // namespace vulkan

/// Puts an artifact with one function on a device, with its weights and its arguments.
llvm::Expected<std::unique_ptr<Callee>>
loadOnDevice(const vulkan::PhysicalDevice &device, const Artifact &artifact,
             std::vector<Array> arguments, const Signature &signature, const WeightSource &weights);

} // namespace pleat

#endif // PLEAT_RUNTIME_DEVICEKERNEL_H
