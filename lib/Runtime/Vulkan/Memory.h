// A device's buffers. Each has an allocation of its own, which is kept for the next that fits.

#ifndef PLEAT_RUNTIME_VULKAN_MEMORY_H
#define PLEAT_RUNTIME_VULKAN_MEMORY_H

#include "Runtime/Vulkan/Devices.h"

#include <map>

namespace pleat::vulkan {

/// Kernels may touch a buffer up to a multiple of 16 bytes.
int64_t padded(int64_t bytes);

struct Buffer {
  explicit Buffer(VkDevice device) : device(device) {}
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer();

  VkDevice device;
  VkBuffer handle = nullptr;
  VkDeviceMemory memory = nullptr;
  /// What was asked for.
  int64_t bytes = 0;
  /// The epochs of its latest read and its latest write.
  int64_t lastRead = -1;
  int64_t lastWrite = -1;
  /// If it has more room than can be bound, this holds its address.
  std::unique_ptr<Buffer> holder;
};

/// It must not outlive its `Gpu`.
using BufferRef = std::shared_ptr<Buffer>;

class Memory {
public:
  Memory(VkDevice device, const PhysicalDevice &physical) : device(device), physical(physical) {}

  /// Null if no idle buffer has from `least` to `most` bytes. One that a command of `epoch` used
  /// would cost a barrier, and so comes last.
  BufferRef findIdle(int64_t least, int64_t most, int64_t epoch) const;
  /// Whether the idle buffers take much more than those in use.
  bool isWasteful() const;
  void destroyIdle();
  VkResult add(int64_t capacity, BufferRef &made);

  VkResult create(Buffer &buffer, int64_t capacity, VkMemoryPropertyFlags needed,
                  VkMemoryPropertyFlags preferred = 0, bool hasAddress = false) const;

  bool isPastBinding(int64_t bytes) const { return bytes > padded(physical.facts.maxBufferBytes); }

private:
  VkResult holdAddress(Buffer &buffer) const;

  VkDevice device;
  const PhysicalDevice &physical;
  /// By their capacities.
  std::multimap<int64_t, BufferRef> buffers;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_MEMORY_H
