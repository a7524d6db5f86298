#include "Runtime/Vulkan/Devices.h"

#include "Runtime/Vulkan/Facts.h"
#include "Support/Sorting.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

/// Mesa's code for CPUs gives each invocation this many, to keep a shader from hanging it.
constexpr int64_t kLavapipeLoopTrips = 65535;

constexpr StringLiteral kNoDevice = "found no Vulkan device; install the GPU's driver, or Mesa's "
                                    "lavapipe (mesa-vulkan-drivers), which runs on the CPU";

/// Best first.
constexpr std::pair<VkPhysicalDeviceType, StringLiteral> kKinds[] = {
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete GPU"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated GPU"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual GPU"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "CPU"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"}};

size_t rankOf(const PhysicalDevice &device) {
  size_t rank = 0;
  while (rank + 1 < std::size(kKinds) && kKinds[rank].first != device.properties.deviceType)
    ++rank;
  return rank;
}

void findQueue(PhysicalDevice &device) {
  uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(device.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(device.handle, &count, families.data());
  for (auto [number, family] : enumerate(families)) {
    if (family.queueFlags & VK_QUEUE_COMPUTE_BIT) {
      device.queueFamily = number;
      device.timestampBits = family.timestampValidBits;
      return;
    }
  }
  device.defect = "it has no compute queue";
}

SmallVector<const char *> findExtensions(VkPhysicalDevice handle) {
  uint32_t count = 0;
  (void)vkEnumerateDeviceExtensionProperties(handle, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> all(count);
  (void)vkEnumerateDeviceExtensionProperties(handle, nullptr, &count, all.data());
  return filter_to_vector(std::array{kMatrixExtension, kBFloatExtension}, [&](StringRef name) {
    return any_of(all, [&](const auto &each) { return each.extensionName == name; });
  });
}

/// The shapes that sum in 32 bits.
void readMatrices(PhysicalDevice &device, const Features &features) {
  auto *list =
      reinterpret_cast<ListMatrices *>(vkGetInstanceProcAddr(device.instance.get(), kListMatrices));
  uint32_t count = 0;
  if (!list || list(device.handle, &count, nullptr) < VK_SUCCESS)
    return;
  std::vector<MatrixProperties> all(count);
  (void)list(device.handle, &count, all.data());
  using Row = MatrixProperties;
  constexpr std::array kNumbers{Row::kF16, Row::kBF16, Row::kI8, Row::kU8};
  for (const Row &row : all) {
    auto numberOf = [&](int32_t type) {
      return static_cast<DeviceMultiply::Number>(find(kNumbers, type) - kNumbers.begin());
    };
    bool isReal = numberOf(row.left) <= DeviceMultiply::BF16;
    if (is_contained(kNumbers, row.left) && is_contained(kNumbers, row.right) &&
        row.sum == (isReal ? Row::kF32 : Row::kI32) && row.result == row.sum && !row.saturates &&
        row.scope == Row::kSubgroupScope && (row.left != Row::kBF16 || features.bfloat.hasMatrices))
      device.facts.multiplies.push_back(
          {numberOf(row.left), numberOf(row.right), row.rows, row.columns, row.depth});
  }
}

void readFeatures(PhysicalDevice &device, Features &features) {
  Device &facts = device.facts;
  for (auto [name, feature] : features.list())
    if (*feature)
      device.features.emplace_back(name);
  if (features.matrix.hasMatrices && features.v12.vulkanMemoryModel &&
      features.v13.subgroupSizeControl)
    readMatrices(device, features);
  if (features.v13.shaderIntegerDotProduct)
    append_range(facts.multiplies, kDotProducts);
  facts.hasFloat16 = features.v12.shaderFloat16;
  facts.hasFloat64 = features.all.features.shaderFloat64;
  facts.hasInt8 = features.v12.shaderInt8;
  facts.hasInt16 = features.all.features.shaderInt16;
  facts.hasInt64 = features.all.features.shaderInt64;
  facts.hasStorage8 = features.v12.storageBuffer8BitAccess;
  facts.hasStorage16 = features.v11.storageBuffer16BitAccess;
  facts.hasAddresses = features.v12.bufferDeviceAddress;
}

Independence independenceOf(VkShaderFloatControlsIndependence given) {
  return given == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL           ? kEachWidth
         : given == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY ? kOnly32Bits
                                                                      : kNoWidth;
}

/// Also takes from `features` what the device has only for other shaders than kernels.
void readLimits(PhysicalDevice &device, Features &features) {
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      device.properties.apiVersion >= VK_API_VERSION_1_3 ? &v13 : nullptr, VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                         &v12};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  vkGetPhysicalDeviceProperties2(device.handle, &all);
  const VkPhysicalDeviceLimits &limits = all.properties.limits;
  Device &facts = device.facts;
  for (size_t axis = 0; axis < 3; ++axis) {
    // A kernel's indices have a sign.
    facts.maxWorkgroups[axis] = std::min<int64_t>(limits.maxComputeWorkGroupCount[axis], INT32_MAX);
    facts.maxWorkgroupSize[axis] = limits.maxComputeWorkGroupSize[axis];
  }
  facts.maxInvocations = limits.maxComputeWorkGroupInvocations;
  facts.sharedMemoryBytes = limits.maxComputeSharedMemorySize;
  // Buffers are padded to 16 bytes.
  device.maxAllocationBytes = static_cast<int64_t>(
      alignDown(std::min<uint64_t>({v11.maxMemoryAllocationSize, INT64_MAX,
                                    v13.maxBufferSize > 0 ? v13.maxBufferSize : UINT64_MAX}),
                16));
  facts.maxBufferBytes =
      std::min<int64_t>(alignDown(limits.maxStorageBufferRange, 16), device.maxAllocationBytes);
  facts.maxPushConstantBytes = limits.maxPushConstantsSize;
  facts.maxBindings =
      std::min({limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers,
                limits.maxPerStageResources});
  if (v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE) {
    facts.maxLoopTrips = kLavapipeLoopTrips;
    facts.misfoldsZeros = true;
  }
  VkBool32 &mayPin = features.v13.subgroupSizeControl;
  mayPin = mayPin && features.v13.computeFullSubgroups &&
           (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  // Unless it is told, a driver with several sizes picks one for each kernel.
  facts.hasOtherSubgroups = v13.minSubgroupSize != v13.maxSubgroupSize;
  facts.subgroupSize = static_cast<int>(!facts.hasOtherSubgroups ? v13.maxSubgroupSize
                                        : mayPin                 ? v11.subgroupSize
                                                                 : 0);
  if (mayPin)
    facts.maxInvocations = std::min(facts.maxInvocations,
                                    int64_t{v13.maxComputeWorkgroupSubgroups} * facts.subgroupSize);
  facts.hasSubgroupShuffles = v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  facts.hasSubgroupArithmetic =
      (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) &&
      features.v12.shaderSubgroupExtendedTypes;
  auto controls = [](bool specials, bool denormals, bool even) {
    return FloatControls{specials, denormals, even};
  };
  facts.float16 = controls(v12.shaderSignedZeroInfNanPreserveFloat16,
                           v12.shaderDenormPreserveFloat16, v12.shaderRoundingModeRTEFloat16);
  facts.float32 = controls(v12.shaderSignedZeroInfNanPreserveFloat32,
                           v12.shaderDenormPreserveFloat32, v12.shaderRoundingModeRTEFloat32);
  facts.float64 = controls(v12.shaderSignedZeroInfNanPreserveFloat64,
                           v12.shaderDenormPreserveFloat64, v12.shaderRoundingModeRTEFloat64);
  facts.ofDenormals = independenceOf(v12.denormBehaviorIndependence);
  facts.ofRounding = independenceOf(v12.roundingModeIndependence);

  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(device.handle, &memory);
  facts.memoryBytes = 0;
  for (const VkMemoryHeap &heap : ArrayRef(memory.memoryHeaps, memory.memoryHeapCount))
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      facts.memoryBytes = std::max(facts.memoryBytes, static_cast<int64_t>(heap.size));
}

Expected<std::shared_ptr<VkInstance_T>> createInstance() {
  if (volkInitialize() != VK_SUCCESS)
    return createStringError("cannot load libvulkan.so.1; install Vulkan's loader (libvulkan1)");
  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pApplicationName = "pleat",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    return createStringError(kNoDevice);
  if (Error error = check(result, "start Vulkan"))
    return error;
  // By way of the loader, the same functions serve every device.
  volkLoadInstance(instance);
  return std::shared_ptr<VkInstance_T>(instance,
                                       [](VkInstance done) { vkDestroyInstance(done, nullptr); });
}

} // namespace

Error check(VkResult result, const Twine &action) {
  if (result >= VK_SUCCESS)
    return Error::success();
  StringRef cause = result == VK_ERROR_DEVICE_LOST            ? "the device was lost"
                    : result == VK_ERROR_OUT_OF_DEVICE_MEMORY ? "the device is out of memory"
                    : result == VK_ERROR_OUT_OF_HOST_MEMORY   ? "the host is out of memory"
                    : result == VK_ERROR_TOO_MANY_OBJECTS     ? "the device allows no more of these"
                                                              : "the driver failed";
  bool lacksRoom = is_contained(
      {VK_ERROR_OUT_OF_DEVICE_MEMORY, VK_ERROR_OUT_OF_HOST_MEMORY, VK_ERROR_TOO_MANY_OBJECTS},
      result);
  return createStringError(
      make_error_code(lacksRoom ? std::errc::not_enough_memory : std::errc::io_error),
      "cannot " + action + ": " + cause + " (VkResult " + Twine(result) + ")");
}

Error withPlace(const Twine &place, Error error) {
  return handleErrors(std::move(error), [&](const ErrorInfoBase &info) {
    return createStringError(info.convertToErrorCode(), place + info.message());
  });
}

Features::Features(uint32_t apiVersion, ArrayRef<const char *> extensions) {
  all.pNext = &v11;
  v11.pNext = &v12;
  if (apiVersion >= VK_API_VERSION_1_3)
    v12.pNext = &v13;
  if (is_contained(extensions, StringRef(kMatrixExtension)))
    matrix.next = std::exchange(all.pNext, &matrix);
  if (is_contained(extensions, StringRef(kBFloatExtension)))
    bfloat.next = std::exchange(all.pNext, &bfloat);
}

SmallVector<std::pair<StringRef, VkBool32 *>> Features::list() {
  return {{"computeFullSubgroups", &v13.computeFullSubgroups},
          {"cooperativeMatrix", &matrix.hasMatrices},
          {"robustBufferAccess", &all.features.robustBufferAccess},
          {"shaderBFloat16CooperativeMatrix", &bfloat.hasMatrices},
          {"shaderBFloat16Type", &bfloat.hasType},
          {"shaderFloat16", &v12.shaderFloat16},
          {"shaderFloat64", &all.features.shaderFloat64},
          {"shaderInt16", &all.features.shaderInt16},
          {"shaderInt64", &all.features.shaderInt64},
          {"shaderInt8", &v12.shaderInt8},
          {"shaderIntegerDotProduct", &v13.shaderIntegerDotProduct},
          {"shaderSubgroupExtendedTypes", &v12.shaderSubgroupExtendedTypes},
          {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess},
          {"storageBuffer8BitAccess", &v12.storageBuffer8BitAccess},
          {"subgroupSizeControl", &v13.subgroupSizeControl},
          {"vulkanMemoryModel", &v12.vulkanMemoryModel}};
}

std::string PhysicalDevice::describe() const {
  return (name() + ", " + kKinds[rankOf(*this)].second).str() +
         (defect.empty() ? "" : ", unusable as " + defect);
}

Expected<std::vector<PhysicalDevice>> listDevices() {
  Expected<std::shared_ptr<VkInstance_T>> instance = createInstance();
  if (!instance)
    return instance.takeError();
  uint32_t count = 0;
  // With drivers but no device for any of them, the loader gives an error.
  if (vkEnumeratePhysicalDevices(instance->get(), &count, nullptr) < VK_SUCCESS || count == 0)
    return createStringError(kNoDevice);
  std::vector<VkPhysicalDevice> handles(count);
  if (Error error = check(vkEnumeratePhysicalDevices(instance->get(), &count, handles.data()),
                          "list the Vulkan devices"))
    return error;
  std::vector<PhysicalDevice> devices;
  for (VkPhysicalDevice handle : ArrayRef(handles).take_front(count)) {
    PhysicalDevice &device = devices.emplace_back(PhysicalDevice{*instance, handle});
    vkGetPhysicalDeviceProperties(handle, &device.properties);
    if (device.properties.apiVersion < VK_API_VERSION_1_2) {
      device.defect = "it lacks Vulkan 1.2";
      continue;
    }
    findQueue(device);
    Features features(device.properties.apiVersion, findExtensions(handle));
    vkGetPhysicalDeviceFeatures2(handle, &features.all);
    readLimits(device, features);
    readFeatures(device, features);
    tieFloatControls(device.facts);
  }
  sortBy(devices, [](const PhysicalDevice &device) {
    return std::pair(!device.defect.empty(), rankOf(device));
  });
  return devices;
}

Expected<PhysicalDevice> chooseDevice(StringRef choice) {
  Expected<std::vector<PhysicalDevice>> devices = listDevices();
  Expected<size_t> number = devices ? findDevice(*devices, choice) : devices.takeError();
  if (!number)
    return number.takeError();
  return (*devices)[*number];
}

Expected<size_t> findDevice(ArrayRef<PhysicalDevice> devices, StringRef choice) {
  size_t wanted = 0;
  bool isName = choice.getAsInteger(10, wanted);
  // Lavapipe goes by the name of the renderer inside it.
  StringRef part = choice.equals_insensitive("lavapipe") ? "llvmpipe" : choice;
  std::string all;
  for (auto [number, device] : enumerate(devices)) {
    if (isName ? device.name().contains_insensitive(part) : number == wanted) {
      if (!device.defect.empty())
        return createStringError("cannot use " + device.name() + ": " + device.defect);
      return number;
    }
    all += "\n  " + std::to_string(number) + ": " + device.describe();
  }
  return createStringError("there is no Vulkan device '" + choice + "'; the devices are" + all);
}

} // namespace pleat::vulkan
