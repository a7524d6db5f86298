#include "Runtime/Vulkan/Gpu.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kStagingBytes = 4 << 20;
/// Kernels may touch a buffer up to a multiple of this.
constexpr int64_t kPadding = 16;
/// Of one submission.
constexpr uint32_t kMostCommands = 1024;
constexpr uint32_t kMostDescriptors = 8192;
/// Buffers that nothing uses are kept for later, up to this beyond the size of those in use.
constexpr int64_t kMostIdleBytes = 256 << 20;

constexpr VkPipelineStageFlags kDeviceStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kDeviceWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kDeviceReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

int64_t padded(int64_t bytes) {
  return static_cast<int64_t>(alignTo(std::max<int64_t>(bytes, 1), kPadding));
}

bool isIdle(const std::shared_ptr<Buffer> &buffer) { return buffer.use_count() == 1; }

/// The first result that is an error. Each call is made only if none came before it.
template <typename... Calls>
VkResult inTurn(Calls... calls) {
  VkResult result = VK_SUCCESS;
  (void)(((result = calls()) >= VK_SUCCESS) && ...);
  return result;
}

} // namespace

Expected<std::unique_ptr<Gpu>> Gpu::open(PhysicalDevice physical, ArrayRef<StringRef> features) {
  std::unique_ptr<Gpu> gpu(new Gpu(std::move(physical)));
  if (Error error = gpu->start(features))
    return error;
  return gpu;
}

Error Gpu::start(ArrayRef<StringRef> features) {
  Features enabled;
  for (StringRef name : features)
    if (VkBool32 *feature = enabled.find(name))
      *feature = VK_TRUE;
  float priority = 1;
  VkDeviceQueueCreateInfo queueInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                    .queueFamilyIndex = physical.queueFamily,
                                    .queueCount = 1,
                                    .pQueuePriorities = &priority};
  VkDeviceCreateInfo deviceInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &enabled.all,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queueInfo};
  if (Error error = check(vkCreateDevice(physical.handle, &deviceInfo, nullptr, &device),
                          "open " + physical.name()))
    return error;
  volkLoadDevice(device);
  vkGetDeviceQueue(device, physical.queueFamily, 0, &queue);

  VkCommandPoolCreateInfo poolInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                   .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                   .queueFamilyIndex = physical.queueFamily};
  VkDescriptorPoolSize descriptors{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kMostDescriptors};
  VkDescriptorPoolCreateInfo descriptorInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            .maxSets = kMostCommands,
                                            .poolSizeCount = 1,
                                            .pPoolSizes = &descriptors};
  VkQueryPoolCreateInfo queryInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 2};
  VkFenceCreateInfo fenceInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkResult result = inTurn(
      [&] { return vkCreateCommandPool(device, &poolInfo, nullptr, &commandPool); },
      [&] {
        VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = commandPool,
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
        return vkAllocateCommandBuffers(device, &info, &commands);
      },
      [&] { return vkCreateDescriptorPool(device, &descriptorInfo, nullptr, &descriptorPool); },
      [&] { return vkCreateQueryPool(device, &queryInfo, nullptr, &timestamps); },
      [&] { return vkCreateFence(device, &fenceInfo, nullptr, &fence); },
      [&] {
        return create(staging, kStagingBytes,
                      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                      VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
      },
      [&] {
        return vkMapMemory(device, staging.memory, 0, VK_WHOLE_SIZE, 0,
                           reinterpret_cast<void **>(&staged));
      });
  return check(result, "open " + physical.name());
}

Gpu::~Gpu() {
  if (!device)
    return;
  (void)vkDeviceWaitIdle(device);
  vkDestroyCommandPool(device, commandPool, nullptr);
  vkDestroyDescriptorPool(device, descriptorPool, nullptr);
  for (const Pipeline &pipeline : pipelines) {
    vkDestroyPipeline(device, pipeline.handle, nullptr);
    vkDestroyPipelineLayout(device, pipeline.layout, nullptr);
    vkDestroyDescriptorSetLayout(device, pipeline.bindings, nullptr);
    vkDestroyShaderModule(device, pipeline.module, nullptr);
  }
  for (const std::shared_ptr<Buffer> &buffer : buffers)
    destroy(*buffer);
  destroy(staging);
  vkDestroyFence(device, fence, nullptr);
  vkDestroyQueryPool(device, timestamps, nullptr);
  vkDestroyDevice(device, nullptr);
}

VkResult Gpu::create(Buffer &buffer, int64_t capacity, VkMemoryPropertyFlags needed,
                     VkMemoryPropertyFlags preferred) {
  buffer = {.capacity = capacity};
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = static_cast<VkDeviceSize>(capacity),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  auto allocateMemory = [&] {
    VkMemoryRequirements requirements;
    vkGetBufferMemoryRequirements(device, buffer.handle, &requirements);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical.handle, &memory);
    // Drivers list the plainest and fastest types first.
    for (VkMemoryPropertyFlags flags : {needed | preferred, needed}) {
      for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
        if (!(requirements.memoryTypeBits >> type & 1) ||
            (memory.memoryTypes[type].propertyFlags & flags) != flags)
          continue;
        VkMemoryAllocateInfo wanted{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .allocationSize = requirements.size,
                                    .memoryTypeIndex = type};
        return vkAllocateMemory(device, &wanted, nullptr, &buffer.memory);
      }
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  };
  VkResult result =
      inTurn([&] { return vkCreateBuffer(device, &info, nullptr, &buffer.handle); }, allocateMemory,
             [&] { return vkBindBufferMemory(device, buffer.handle, buffer.memory, 0); });
  if (result < VK_SUCCESS)
    destroy(buffer);
  return result;
}

void Gpu::destroy(Buffer &buffer) {
  vkDestroyBuffer(device, buffer.handle, nullptr);
  vkFreeMemory(device, buffer.memory, nullptr);
  buffer = {};
}

Error Gpu::destroyIdleBuffers() {
  if (Error error = finish())
    return error;
  for (const std::shared_ptr<Buffer> &buffer : make_filter_range(buffers, isIdle))
    destroy(*buffer);
  erase_if(buffers, isIdle);
  return Error::success();
}

Expected<std::shared_ptr<Buffer>> Gpu::allocate(int64_t bytes) {
  int64_t capacity = padded(bytes), idleBytes = 0, usedBytes = 0;
  std::shared_ptr<Buffer> *best = nullptr;
  for (std::shared_ptr<Buffer> &buffer : buffers) {
    (isIdle(buffer) ? idleBytes : usedBytes) += buffer->capacity;
    // A small tenant would keep a large buffer from those that need it.
    if (isIdle(buffer) && buffer->capacity >= capacity && buffer->capacity <= 4 * capacity &&
        (!best || buffer->capacity < (*best)->capacity))
      best = &buffer;
  }
  if (best) {
    (*best)->bytes = bytes;
    return *best;
  }
  auto buffer = std::make_shared<Buffer>();
  auto attempt = [&] {
    if (usedBytes + idleBytes + capacity > physical.facts.memoryBytes)
      return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (buffers.size() + 1 >= physical.properties.limits.maxMemoryAllocationCount)
      return VK_ERROR_TOO_MANY_OBJECTS;
    return create(*buffer, capacity, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0);
  };
  if (idleBytes > usedBytes + kMostIdleBytes || attempt() < VK_SUCCESS) {
    if (Error error = destroyIdleBuffers())
      return error;
    idleBytes = 0;
    if (Error error = check(attempt(), "allocate " + Twine(bytes) + " bytes"))
      return error;
  }
  buffer->bytes = bytes;
  return buffers.emplace_back(std::move(buffer));
}

Expected<const Pipeline *> Gpu::makePipeline(StringRef spirv, const std::string &entry,
                                             uint32_t bindings, uint32_t pushConstantBytes) {
  Pipeline &pipeline = pipelines.emplace_back();
  std::vector<uint32_t> words(spirv.size() / 4);
  std::memcpy(words.data(), spirv.data(), spirv.size());
  VkShaderModuleCreateInfo moduleInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = spirv.size(),
                                      .pCode = words.data()};
  SmallVector<VkDescriptorSetLayoutBinding> slots;
  for (uint32_t binding = 0; binding < bindings; ++binding)
    slots.push_back({binding, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  VkDescriptorSetLayoutCreateInfo setInfo{.sType =
                                              VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                          .bindingCount = bindings,
                                          .pBindings = slots.data()};
  VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, pushConstantBytes};
  VkPipelineLayoutCreateInfo layoutInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .setLayoutCount = 1,
                                        .pSetLayouts = &pipeline.bindings,
                                        .pushConstantRangeCount = pushConstantBytes > 0,
                                        .pPushConstantRanges = &range};
  VkResult result = inTurn(
      [&] { return vkCreateShaderModule(device, &moduleInfo, nullptr, &pipeline.module); },
      [&] { return vkCreateDescriptorSetLayout(device, &setInfo, nullptr, &pipeline.bindings); },
      [&] { return vkCreatePipelineLayout(device, &layoutInfo, nullptr, &pipeline.layout); },
      [&] {
        VkComputePipelineCreateInfo info{
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                      .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                      .module = pipeline.module,
                      .pName = entry.c_str()},
            .layout = pipeline.layout};
        return vkCreateComputePipelines(device, nullptr, 1, &info, nullptr, &pipeline.handle);
      });
  if (Error error = check(result, "compile the kernel " + entry))
    return error;
  return &pipeline;
}

void Gpu::barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kDeviceWrites, accesses};
  vkCmdPipelineBarrier(commands, kDeviceStages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

Error Gpu::prepare(ArrayRef<Use> uses) {
  if (recordedCommands == kMostCommands || usedDescriptors + uses.size() > kMostDescriptors)
    if (Error error = finish())
      return error;
  if (recordedCommands == 0) {
    VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                  .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (Error error = check(vkBeginCommandBuffer(commands, &info), "record commands"))
      return error;
    if (physical.timestampBits > 0) {
      vkCmdResetQueryPool(commands, timestamps, 0, 2);
      vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 0);
    }
  }
  ++recordedCommands;
  usedDescriptors += uses.size();
  // Commands that share nothing, or only read it, may overlap.
  if (any_of(uses, [&](const Use &use) {
        return use.buffer->lastWrite == barriers ||
               (use.writes && use.buffer->lastRead == barriers);
      })) {
    barrier(kDeviceStages, kDeviceReads | kDeviceWrites);
    ++barriers;
  }
  for (const Use &use : uses)
    (use.writes ? use.buffer->lastWrite : use.buffer->lastRead) = barriers;
  return Error::success();
}

Error Gpu::copy(Buffer &from, int64_t fromOffset, Buffer &to, int64_t toOffset, int64_t bytes) {
  if (bytes == 0)
    return Error::success();
  if (Error error = prepare({{&from, false}, {&to, true}}))
    return error;
  VkBufferCopy range{static_cast<VkDeviceSize>(fromOffset), static_cast<VkDeviceSize>(toOffset),
                     static_cast<VkDeviceSize>(bytes)};
  vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &range);
  return Error::success();
}

Error Gpu::upload(Buffer &buffer, int64_t offset, ArrayRef<char> bytes) {
  while (!bytes.empty()) {
    ArrayRef<char> piece = bytes.take_front(kStagingBytes);
    int64_t size = std::ssize(piece);
    if (stagedBytes + size > kStagingBytes)
      if (Error error = finish())
        return error;
    // Recording may finish what is pending, which would free the place.
    int64_t place = stagedBytes;
    if (Error error = copy(staging, place, buffer, offset, size))
      return error;
    llvm::copy(piece, staged + place);
    stagedBytes = place + padded(size);
    offset += size;
    bytes = bytes.drop_front(size);
  }
  return Error::success();
}

Error Gpu::download(Buffer &buffer, int64_t offset, MutableArrayRef<char> bytes) {
  while (!bytes.empty()) {
    int64_t size = std::min(std::ssize(bytes), kStagingBytes);
    if (Error error = copy(buffer, offset, staging, 0, size))
      return error;
    barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    if (Error error = finish())
      return error;
    std::copy_n(staged, size, bytes.data());
    offset += size;
    bytes = bytes.drop_front(size);
  }
  return Error::success();
}

Error Gpu::dispatch(const Pipeline &pipeline, ArrayRef<Use> uses, ArrayRef<int32_t> pushConstants,
                    std::array<uint32_t, 3> workgroups) {
  if (Error error = prepare(uses))
    return error;
  VkDescriptorSetAllocateInfo setInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool = descriptorPool,
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &pipeline.bindings};
  VkDescriptorSet set = nullptr;
  if (Error error = check(vkAllocateDescriptorSets(device, &setInfo, &set), "bind buffers"))
    return error;
  for (auto [binding, use] : enumerate(uses)) {
    VkDescriptorBufferInfo range{use.buffer->handle, 0,
                                 static_cast<VkDeviceSize>(padded(use.buffer->bytes))};
    VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                               .dstSet = set,
                               .dstBinding = static_cast<uint32_t>(binding),
                               .descriptorCount = 1,
                               .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                               .pBufferInfo = &range};
    vkUpdateDescriptorSets(device, 1, &write, 0, nullptr);
  }
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1, &set, 0,
                          nullptr);
  if (!pushConstants.empty())
    vkCmdPushConstants(commands, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       4 * pushConstants.size(), pushConstants.data());
  vkCmdDispatch(commands, workgroups[0], workgroups[1], workgroups[2]);
  return Error::success();
}

Error Gpu::finish() {
  if (recordedCommands == 0)
    return Error::success();
  stagedBytes = 0;
  recordedCommands = usedDescriptors = 0;
  bool isTimed = physical.timestampBits > 0;
  if (isTimed)
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, 1);
  VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  std::array<uint64_t, 2> ticks{};
  VkResult result =
      inTurn([&] { return vkEndCommandBuffer(commands); },
             [&] { return vkQueueSubmit(queue, 1, &submission, fence); },
             [&] { return vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX); },
             [&] {
               return isTimed
                          ? vkGetQueryPoolResults(device, timestamps, 0, 2, sizeof ticks,
                                                  ticks.data(), sizeof ticks[0],
                                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT)
                          : VK_SUCCESS;
             },
             [&] { return vkResetFences(device, 1, &fence); },
             [&] { return vkResetCommandPool(device, commandPool, 0); },
             [&] { return vkResetDescriptorPool(device, descriptorPool, 0); });
  uint64_t elapsed = (ticks[1] - ticks[0]) & maskTrailingOnes<uint64_t>(physical.timestampBits);
  busySeconds += 1e-9 * physical.properties.limits.timestampPeriod * static_cast<double>(elapsed);
  return check(result, "run on " + physical.name());
}

} // namespace pleat::vulkan
