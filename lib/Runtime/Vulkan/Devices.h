#ifndef PLEAT_RUNTIME_VULKAN_DEVICES_H
#define PLEAT_RUNTIME_VULKAN_DEVICES_H

#include "Runtime/Vulkan/Extensions.h"
#include "Target/Device.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Error.h"

namespace pleat::vulkan {

/// Says why `action`, such as "allocate memory", failed.
llvm::Error check(VkResult result, const llvm::Twine &action);

/// Puts `place` before the message, and keeps the code.
llvm::Error withPlace(const llvm::Twine &place, llvm::Error error);

/// The first result that is an error. Each call is made only if none came before it.
template <typename... Calls>
VkResult inTurn(Calls... calls) {
  VkResult result = VK_SUCCESS;
  (void)(((result = calls()) >= VK_SUCCESS) && ...);
  return result;
}

/// Calls `create` with a last argument for `handle`, which Vulkan leaves undefined on a failure.
template <typename Handle, typename Create, typename... Arguments>
VkResult make(Handle &handle, Create create, Arguments... arguments) {
  Handle made = nullptr;
  VkResult result = create(arguments..., &made);
  handle = result >= VK_SUCCESS ? made : nullptr;
  return result;
}

/// The optional features that kernels may use, chained as Vulkan takes them.
struct Features {
  Features(uint32_t apiVersion, llvm::ArrayRef<const char *> extensions);
  Features(const Features &) = delete;
  Features &operator=(const Features &) = delete;

  llvm::SmallVector<std::pair<llvm::StringRef, VkBool32 *>> list();

  BFloatFeatures bfloat;
  MatrixFeatures matrix;
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
};

struct PhysicalDevice {
  std::shared_ptr<VkInstance_T> instance;
  VkPhysicalDevice handle = nullptr;
  VkPhysicalDeviceProperties properties{};
  /// Why it cannot run Pleat's kernels. Empty if it can.
  std::string defect;
  uint32_t queueFamily = 0;
  uint32_t timestampBits = 0;
  int64_t maxAllocationBytes = 0;
  Device facts;
  /// Those of `Features` that it has.
  std::vector<std::string> features;

  llvm::StringRef name() const { return properties.deviceName; }
  /// Such as `llvmpipe (CPU)`.
  std::string describe() const;
};

/// Loads Vulkan. The best device comes first, and there is at least one.
llvm::Expected<std::vector<PhysicalDevice>> listDevices();

/// `choice` is a position in that list, a part of a name, or empty for the first.
llvm::Expected<size_t> findDevice(llvm::ArrayRef<PhysicalDevice> devices, llvm::StringRef choice);
llvm::Expected<PhysicalDevice> chooseDevice(llvm::StringRef choice);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_DEVICES_H
