#include "Runtime/Vulkan/Memory.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kMostIdleBytes = 256 << 20;

bool isIdle(const std::pair<const int64_t, BufferRef> &entry) {
  return entry.second.use_count() == 1;
}

} // namespace

int64_t padded(int64_t bytes) {
  return static_cast<int64_t>(alignTo(std::max<int64_t>(bytes, 1), 16));
}

Buffer::~Buffer() {
  vkDestroyBuffer(device, handle, nullptr);
  vkFreeMemory(device, memory, nullptr);
}

BufferRef Memory::findIdle(int64_t least, int64_t most, int64_t epoch) const {
  const BufferRef *busy = nullptr;
  for (const auto &entry : make_range(buffers.lower_bound(least), buffers.upper_bound(most))) {
    if (!isIdle(entry))
      continue;
    if (std::max(entry.second->lastRead, entry.second->lastWrite) < epoch)
      return entry.second;
    busy = busy ? busy : &entry.second;
  }
  return busy ? *busy : nullptr;
}

bool Memory::isWasteful() const {
  int64_t excess = 0;
  for (const auto &entry : buffers)
    excess += isIdle(entry) ? entry.first : -entry.first;
  return excess > kMostIdleBytes;
}

void Memory::destroyIdle() { std::erase_if(buffers, isIdle); }

VkResult Memory::add(int64_t capacity, BufferRef &made) {
  if (sum_of(make_first_range(buffers), capacity) > physical.facts.memoryBytes)
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  if (buffers.size() + 1 >= physical.properties.limits.maxMemoryAllocationCount)
    return VK_ERROR_TOO_MANY_OBJECTS;
  auto buffer = std::make_shared<Buffer>(device);
  bool hasAddress = isPastBinding(capacity);
  VkResult result = inTurn(
      [&] { return create(*buffer, capacity, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0, hasAddress); },
      [&] { return hasAddress ? holdAddress(*buffer) : VK_SUCCESS; });
  if (result >= VK_SUCCESS)
    made = buffers.emplace(capacity, std::move(buffer))->second;
  return result;
}

VkResult Memory::holdAddress(Buffer &buffer) const {
  Buffer &holder = *(buffer.holder = std::make_unique<Buffer>(device));
  holder.bytes = sizeof(VkDeviceAddress);
  void *contents = nullptr;
  VkResult result = inTurn(
      [&] {
        return create(holder, padded(holder.bytes),
                      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                      VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
      },
      [&] { return vkMapMemory(device, holder.memory, 0, VK_WHOLE_SIZE, 0, &contents); });
  VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                 .buffer = buffer.handle};
  if (result >= VK_SUCCESS)
    *static_cast<VkDeviceAddress *>(contents) = vkGetBufferDeviceAddress(device, &info);
  return result;
}

VkResult Memory::create(Buffer &buffer, int64_t capacity, VkMemoryPropertyFlags needed,
                        VkMemoryPropertyFlags preferred, bool hasAddress) const {
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .size = static_cast<VkDeviceSize>(capacity),
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                   VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (hasAddress)
    info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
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
                                    .pNext = hasAddress ? &addressed : nullptr,
                                    .allocationSize = requirements.size,
                                    .memoryTypeIndex = type};
        return make(buffer.memory, vkAllocateMemory, device, &wanted, nullptr);
      }
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  };
  return inTurn([&] { return make(buffer.handle, vkCreateBuffer, device, &info, nullptr); },
                allocateMemory,
                [&] { return vkBindBufferMemory(device, buffer.handle, buffer.memory, 0); });
}

} // namespace pleat::vulkan
