#include "Runtime/Vulkan/Recordings.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr size_t kMostRecordings = 64;
constexpr VkPipelineStageFlags kDeviceStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kDeviceWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kDeviceReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

void addBarrier(VkCommandBuffer buffer, VkPipelineStageFlags stages, VkAccessFlags accesses) {
  VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kDeviceWrites, accesses};
  vkCmdPipelineBarrier(buffer, kDeviceStages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

VkDeviceSize asSize(int64_t bytes) { return static_cast<VkDeviceSize>(bytes); }

} // namespace

Pipeline::~Pipeline() {
  vkDestroyPipeline(device, handle, nullptr);
  vkDestroyPipelineLayout(device, layout, nullptr);
  vkDestroyDescriptorSetLayout(device, bindings, nullptr);
}

VkResult Pipeline::create(const Shader &shader, uint32_t subgroupSize) {
  std::vector<uint32_t> words(shader.code.size() / 4);
  std::memcpy(words.data(), shader.code.data(), 4 * words.size());
  VkShaderModuleCreateInfo moduleInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = 4 * words.size(),
                                      .pCode = words.data()};
  SmallVector<VkDescriptorSetLayoutBinding> slots;
  for (uint32_t binding = 0; binding < shader.bindings; ++binding)
    slots.push_back({binding, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  VkDescriptorSetLayoutCreateInfo setInfo{.sType =
                                              VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                          .bindingCount = shader.bindings,
                                          .pBindings = slots.data()};
  VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, shader.pushConstantBytes};
  VkPipelineLayoutCreateInfo layoutInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .setLayoutCount = 1,
                                        .pSetLayouts = &bindings,
                                        .pushConstantRangeCount = shader.pushConstantBytes > 0,
                                        .pPushConstantRanges = &range};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      subgroupSize};
  VkShaderModule module = nullptr;
  VkResult result =
      inTurn([&] { return make(module, vkCreateShaderModule, device, &moduleInfo, nullptr); },
             [&] { return make(bindings, vkCreateDescriptorSetLayout, device, &setInfo, nullptr); },
             [&] { return make(layout, vkCreatePipelineLayout, device, &layoutInfo, nullptr); },
             [&] {
               VkComputePipelineCreateInfo info{
                   .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                   .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                             .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                             .module = module,
                             .pName = shader.entry.c_str()},
                   .layout = layout};
               if (subgroupSize > 0) {
                 info.stage.pNext = &pinned;
                 info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
               }
               return make(handle, vkCreateComputePipelines, device, nullptr, 1, &info, nullptr);
             });
  vkDestroyShaderModule(device, module, nullptr);
  return result;
}

VkResult Recordings::find(const std::vector<Command> &commands, VkCommandBuffer &found) {
  auto known = find_if(kept, [&](const Recording &each) { return each.commands == commands; });
  if (known != kept.end()) {
    kept.splice(kept.begin(), kept, known);
  } else {
    if (kept.size() == kMostRecordings) {
      destroy(kept.back());
      kept.pop_back();
    }
    Recording made{commands};
    if (VkResult result = record(made); result < VK_SUCCESS) {
      destroy(made);
      return result;
    }
    kept.push_front(std::move(made));
  }
  found = kept.front().buffer;
  return VK_SUCCESS;
}

void Recordings::clear() {
  for (const Recording &recording : std::exchange(kept, {}))
    destroy(recording);
}

void Recordings::destroy(const Recording &recording) const {
  vkDestroyCommandPool(device, recording.pool, nullptr);
  vkDestroyDescriptorPool(device, recording.descriptors, nullptr);
}

VkResult Recordings::recordDispatch(const Recording &recording, const Command &command) const {
  const Pipeline &pipeline = *command.pipeline;
  VkDescriptorSetAllocateInfo setInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool = recording.descriptors,
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &pipeline.bindings};
  VkDescriptorSet set = nullptr;
  if (VkResult result = vkAllocateDescriptorSets(device, &setInfo, &set); result < VK_SUCCESS)
    return result;
  auto ranges = map_to_vector<8>(command.ranges, [](const Command::Range &range) {
    return VkDescriptorBufferInfo{range.buffer, asSize(range.offset), asSize(range.bytes)};
  });
  // A write goes on into the bindings that follow.
  VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                             .dstSet = set,
                             .descriptorCount = static_cast<uint32_t>(ranges.size()),
                             .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                             .pBufferInfo = ranges.data()};
  vkUpdateDescriptorSets(device, !ranges.empty(), &write, 0, nullptr);
  VkCommandBuffer buffer = recording.buffer;
  vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
  vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1, &set, 0,
                          nullptr);
  if (!command.pushConstants.empty())
    vkCmdPushConstants(buffer, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                       4 * command.pushConstants.size(), command.pushConstants.data());
  vkCmdDispatch(buffer, command.workgroups[0], command.workgroups[1], command.workgroups[2]);
  return VK_SUCCESS;
}

VkResult Recordings::record(Recording &recording) const {
  VkDescriptorPoolSize descriptors{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
  uint32_t marks = 0, stamps = 0;
  for (const Command &command : recording.commands) {
    descriptors.descriptorCount += command.ranges.size();
    marks += command.kind == Command::Mark;
  }
  VkCommandPoolCreateInfo poolInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                   .queueFamilyIndex = queueFamily};
  VkDescriptorPoolCreateInfo setsInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                      .maxSets = static_cast<uint32_t>(recording.commands.size()),
                                      .poolSizeCount = 1,
                                      .pPoolSizes = &descriptors};
  VkCommandBufferBeginInfo beginInfo{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  VkCommandBuffer &buffer = recording.buffer;
  VkResult result = inTurn(
      [&] { return make(recording.pool, vkCreateCommandPool, device, &poolInfo, nullptr); },
      [&] {
        return make(recording.descriptors, vkCreateDescriptorPool, device, &setsInfo, nullptr);
      },
      [&] {
        VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = recording.pool,
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
        return vkAllocateCommandBuffers(device, &info, &buffer);
      },
      [&] { return vkBeginCommandBuffer(buffer, &beginInfo); });
  if (result < VK_SUCCESS)
    return result;
  auto stamp = [&] {
    if (timestamps)
      vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, stamps++);
  };
  if (timestamps)
    vkCmdResetQueryPool(buffer, timestamps, 0, marks + 2);
  stamp();
  for (const Command &command : recording.commands) {
    if (command.waits)
      addBarrier(buffer, kDeviceStages, kDeviceReads | kDeviceWrites);
    if (command.kind == Command::Mark) {
      stamp();
    } else if (command.kind == Command::Copy) {
      const Command::Range &from = command.ranges[0], &to = command.ranges[1];
      VkBufferCopy range{asSize(from.offset), asSize(to.offset), asSize(to.bytes)};
      vkCmdCopyBuffer(buffer, from.buffer, to.buffer, 1, &range);
    } else if (result = recordDispatch(recording, command); result < VK_SUCCESS) {
      return result;
    }
  }
  addBarrier(buffer, kDeviceStages | VK_PIPELINE_STAGE_HOST_BIT,
             kDeviceReads | kDeviceWrites | VK_ACCESS_HOST_READ_BIT);
  stamp();
  return vkEndCommandBuffer(buffer);
}

} // namespace pleat::vulkan
