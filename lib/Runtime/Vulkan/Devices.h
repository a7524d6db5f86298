#ifndef PLEAT_RUNTIME_VULKAN_DEVICES_H
#define PLEAT_RUNTIME_VULKAN_DEVICES_H

#include "Target/Device.h"

#include "llvm/Support/Error.h"

#include <volk.h>

namespace pleat::vulkan {

/// Says why `action`, such as "allocate memory", failed.
llvm::Error check(VkResult result, const llvm::Twine &action);

/// The optional features that kernels may use, chained as Vulkan takes them.
struct Features {
  Features();
  Features(const Features &) = delete;
  Features &operator=(const Features &) = delete;

  /// Null if `name` is not a feature that must be enabled.
  VkBool32 *find(llvm::StringRef name);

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
  Device facts;

  llvm::StringRef name() const { return properties.deviceName; }
  /// Such as `llvmpipe (CPU)`.
  std::string describe() const;
};

/// Loads Vulkan. The best device comes first, and there is at least one.
llvm::Expected<std::vector<PhysicalDevice>> listDevices();

/// `choice` is a position in that list, a part of a name, or empty for the first.
llvm::Expected<PhysicalDevice> chooseDevice(llvm::StringRef choice);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_DEVICES_H
