// Commands are values. A list that was submitted before is not recorded again, so a call with the
// same sizes as an earlier one only submits that one's command buffer.

#ifndef PLEAT_RUNTIME_VULKAN_RECORDINGS_H
#define PLEAT_RUNTIME_VULKAN_RECORDINGS_H

#include "Runtime/Vulkan/Devices.h"

#include <list>

namespace pleat::vulkan {

struct Shader {
  std::string entry;
  llvm::StringRef code;
  uint32_t bindings = 0, pushConstantBytes = 0;
  /// Whether it counts on subgroups of the size that the device's facts give.
  bool usesSubgroups = false;
};

/// It must not outlive its device.
struct Pipeline {
  explicit Pipeline(VkDevice device) : device(device) {}
  Pipeline(const Pipeline &) = delete;
  Pipeline &operator=(const Pipeline &) = delete;
  ~Pipeline();

  /// A `subgroupSize` of 0 leaves it to the driver.
  VkResult create(const Shader &shader, uint32_t subgroupSize);

  VkDevice device;
  VkDescriptorSetLayout bindings = nullptr;
  VkPipelineLayout layout = nullptr;
  VkPipeline handle = nullptr;
};

struct Command {
  enum Kind : uint8_t { Dispatch, Copy, Mark };
  struct Range {
    VkBuffer buffer;
    int64_t offset, bytes;
    bool operator==(const Range &) const = default;
  };

  Kind kind;
  /// Of a copy, the source and the target.
  llvm::SmallVector<Range, 6> ranges;
  const Pipeline *pipeline = nullptr;
  llvm::SmallVector<int32_t, 8> pushConstants;
  std::array<uint32_t, 3> workgroups{};
  /// Whether it starts only once all earlier ones are done.
  bool waits = false;

  bool operator==(const Command &) const = default;
};

class Recordings {
public:
  /// If there are `timestamps`, a recording writes one at its start, each mark and its end.
  Recordings(VkDevice device, uint32_t queueFamily, VkQueryPool timestamps)
      : device(device), queueFamily(queueFamily), timestamps(timestamps) {}
  Recordings(const Recordings &) = delete;
  Recordings &operator=(const Recordings &) = delete;
  ~Recordings() { clear(); }

  /// None may be running.
  VkResult find(const std::vector<Command> &commands, VkCommandBuffer &found);
  void clear();

private:
  struct Recording {
    std::vector<Command> commands;
    VkCommandPool pool = nullptr;
    VkCommandBuffer buffer = nullptr;
    VkDescriptorPool descriptors = nullptr;
  };

  VkResult record(Recording &recording) const;
  VkResult recordDispatch(const Recording &recording, const Command &command) const;
  void destroy(const Recording &recording) const;

  VkDevice device;
  uint32_t queueFamily;
  VkQueryPool timestamps;
  /// The last that was used comes first.
  std::list<Recording> kept;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_RECORDINGS_H
