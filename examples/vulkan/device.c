// The Vulkan calls that host.py needs, in their plainest form: the first device, memory that the
// host sees, and a wait after each dispatch.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define CHECK(call)                                                                                \
  if ((call) < VK_SUCCESS)                                                                         \
  fprintf(stderr, "error: %s failed\n", #call), exit(1)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
} Buffer;

typedef struct {
  VkDescriptorSetLayout bindings;
  VkPipelineLayout layout;
  VkPipeline pipeline;
} Kernel;

static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkShaderModule module;
static VkCommandPool pool;

// `features` holds the names of those to enable.
void open_device(const char *features, const uint32_t *spirv, size_t bytes) {
  VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo instanceInfo = {TYPE(INSTANCE_CREATE_INFO),
                                       .pApplicationInfo = &application};
  VkInstance instance;
  CHECK(vkCreateInstance(&instanceInfo, NULL, &instance));
  uint32_t count = 1, family = 0;
  CHECK(vkEnumeratePhysicalDevices(instance, &count, &physical));
  VkQueueFamilyProperties families[count = 16];
  vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
  while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++family;

#define ENABLE(name) .name = strstr(features, #name) != NULL
  VkPhysicalDeviceVulkan12Features v12 = {
      TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), ENABLE(shaderFloat16), ENABLE(shaderInt8),
      ENABLE(storageBuffer8BitAccess), ENABLE(shaderSubgroupExtendedTypes)};
  VkPhysicalDeviceVulkan11Features v11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), &v12,
                                          ENABLE(storageBuffer16BitAccess)};
  VkPhysicalDeviceFeatures v10 = {ENABLE(robustBufferAccess), ENABLE(shaderFloat64),
                                  ENABLE(shaderInt16), ENABLE(shaderInt64)};
  VkDeviceQueueCreateInfo queueInfo = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = family,
                                       .queueCount = 1, .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo deviceInfo = {TYPE(DEVICE_CREATE_INFO), &v11, .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queueInfo, .pEnabledFeatures = &v10};
  CHECK(vkCreateDevice(physical, &deviceInfo, NULL, &device));
  vkGetDeviceQueue(device, family, 0, &queue);
  VkShaderModuleCreateInfo moduleInfo = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = bytes,
                                         .pCode = spirv};
  CHECK(vkCreateShaderModule(device, &moduleInfo, NULL, &module));
  VkCommandPoolCreateInfo poolInfo = {TYPE(COMMAND_POOL_CREATE_INFO), .queueFamilyIndex = family};
  CHECK(vkCreateCommandPool(device, &poolInfo, NULL, &pool));
}

Buffer *make_buffer(size_t bytes, void **contents) {
  Buffer *buffer = malloc(sizeof *buffer);
  VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
  CHECK(vkCreateBuffer(device, &info, NULL, &buffer->handle));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer->handle, &needs);
  VkPhysicalDeviceMemoryProperties all;
  vkGetPhysicalDeviceMemoryProperties(physical, &all);
  // Vulkan promises such a type.
  VkMemoryPropertyFlags flags =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) || ~all.memoryTypes[type].propertyFlags & flags)
    ++type;
  VkMemoryAllocateInfo wanted = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size,
                                 .memoryTypeIndex = type};
  CHECK(vkAllocateMemory(device, &wanted, NULL, &buffer->memory));
  CHECK(vkBindBufferMemory(device, buffer->handle, buffer->memory, 0));
  CHECK(vkMapMemory(device, buffer->memory, 0, VK_WHOLE_SIZE, 0, contents));
  return buffer;
}

void free_buffer(Buffer *buffer) {
  vkDestroyBuffer(device, buffer->handle, NULL);
  vkFreeMemory(device, buffer->memory, NULL);
  free(buffer);
}

Kernel *make_kernel(const char *name, uint32_t bindings, uint32_t pushConstantBytes) {
  Kernel *kernel = malloc(sizeof *kernel);
  VkDescriptorSetLayoutBinding slots[bindings + 1];
  for (uint32_t i = 0; i < bindings; ++i)
    slots[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                              VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo setInfo = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                             .bindingCount = bindings, .pBindings = slots};
  CHECK(vkCreateDescriptorSetLayout(device, &setInfo, NULL, &kernel->bindings));
  VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, pushConstantBytes};
  VkPipelineLayoutCreateInfo layoutInfo = {
      TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &kernel->bindings,
      .pushConstantRangeCount = pushConstantBytes > 0, .pPushConstantRanges = &range};
  CHECK(vkCreatePipelineLayout(device, &layoutInfo, NULL, &kernel->layout));
  VkComputePipelineCreateInfo info = {TYPE(COMPUTE_PIPELINE_CREATE_INFO),
                                      .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                .module = module, .pName = name},
                                      .layout = kernel->layout};
  CHECK(vkCreateComputePipelines(device, NULL, 1, &info, NULL, &kernel->pipeline));
  return kernel;
}

void dispatch(Kernel *kernel, Buffer **buffers, uint32_t bindings, const int32_t *words,
              uint32_t wordCount, uint32_t x, uint32_t y, uint32_t z) {
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, bindings + 1};
  VkDescriptorPoolCreateInfo poolInfo = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1,
                                         .poolSizeCount = 1, .pPoolSizes = &size};
  VkDescriptorPool sets;
  CHECK(vkCreateDescriptorPool(device, &poolInfo, NULL, &sets));
  VkDescriptorSetAllocateInfo setInfo = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = sets,
                                         .descriptorSetCount = 1, .pSetLayouts = &kernel->bindings};
  VkDescriptorSet set;
  CHECK(vkAllocateDescriptorSets(device, &setInfo, &set));
  for (uint32_t i = 0; i < bindings; ++i) {
    VkDescriptorBufferInfo whole = {buffers[i]->handle, 0, VK_WHOLE_SIZE};
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .dstBinding = i};
    write.descriptorCount = 1;
    write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    write.pBufferInfo = &whole;
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
  }

  VkCommandBufferAllocateInfo commandInfo = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO),
                                             .commandPool = pool, .commandBufferCount = 1};
  VkCommandBuffer commands;
  CHECK(vkAllocateCommandBuffers(device, &commandInfo, &commands));
  VkCommandBufferBeginInfo begin = {TYPE(COMMAND_BUFFER_BEGIN_INFO)};
  CHECK(vkBeginCommandBuffer(commands, &begin));
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1, &set, 0,
                          NULL);
  if (wordCount > 0)
    vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * wordCount,
                       words);
  vkCmdDispatch(commands, x, y, z);
  VkMemoryBarrier written = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                             .dstAccessMask = VK_ACCESS_SHADER_READ_BIT |
                                              VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                       VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                       &written, 0, NULL, 0, NULL);
  CHECK(vkEndCommandBuffer(commands));
  VkSubmitInfo submission = {TYPE(SUBMIT_INFO), .commandBufferCount = 1,
                             .pCommandBuffers = &commands};
  CHECK(vkQueueSubmit(queue, 1, &submission, NULL));
  CHECK(vkQueueWaitIdle(queue));
  vkFreeCommandBuffers(device, pool, 1, &commands);
  vkDestroyDescriptorPool(device, sets, NULL);
}
