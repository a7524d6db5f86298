// What Pleat uses of two extensions that are newer than Debian's headers.

#ifndef PLEAT_RUNTIME_VULKAN_EXTENSIONS_H
#define PLEAT_RUNTIME_VULKAN_EXTENSIONS_H

#include <volk.h>

namespace pleat::vulkan {

constexpr const char *kMatrixExtension = "VK_KHR_cooperative_matrix";
constexpr const char *kBFloatExtension = "VK_KHR_shader_bfloat16";

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR
struct MatrixFeatures {
  int32_t type = 1000506000;
  void *next = nullptr;
  VkBool32 hasMatrices = VK_FALSE, hasRobustAccess = VK_FALSE;
};

/// VkPhysicalDeviceShaderBfloat16FeaturesKHR
struct BFloatFeatures {
  int32_t type = 1000141000;
  void *next = nullptr;
  VkBool32 hasType = VK_FALSE, hasDotProduct = VK_FALSE, hasMatrices = VK_FALSE;
};

/// VkCooperativeMatrixPropertiesKHR
struct MatrixProperties {
  /// VkComponentTypeKHR and VkScopeKHR.
  static constexpr int32_t kF16 = 0, kF32 = 1, kI8 = 3, kI32 = 5, kU8 = 7, kBF16 = 1000141000;
  static constexpr int32_t kSubgroupScope = 3;

  int32_t type = 1000506001;
  void *next = nullptr;
  uint32_t rows = 0, columns = 0, depth = 0;
  int32_t left = 0, right = 0, sum = 0, result = 0;
  VkBool32 saturates = VK_FALSE;
  int32_t scope = 0;
};

constexpr const char *kListMatrices = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
using ListMatrices = VkResult(VkPhysicalDevice, uint32_t *, MatrixProperties *);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_EXTENSIONS_H
