#ifndef PLEAT_RUNTIME_VULKAN_GPU_H
#define PLEAT_RUNTIME_VULKAN_GPU_H

#include "Runtime/Vulkan/Devices.h"

#include <deque>

namespace pleat::vulkan {

struct Buffer {
  VkBuffer handle = nullptr;
  VkDeviceMemory memory = nullptr;
  int64_t capacity = 0;
  /// What was asked for.
  int64_t bytes = 0;
  /// The barriers that came before its latest read and its latest write.
  int64_t lastRead = -1;
  int64_t lastWrite = -1;
};

struct Pipeline {
  VkShaderModule module = nullptr;
  VkDescriptorSetLayout bindings = nullptr;
  VkPipelineLayout layout = nullptr;
  VkPipeline handle = nullptr;
};

struct Use {
  Buffer *buffer;
  bool writes;
};

/// An open device with one queue. Commands take effect in the order of the calls, but need not run
/// before `finish` or `download`.
class Gpu {
public:
  /// Enables `features`, and no others.
  static llvm::Expected<std::unique_ptr<Gpu>> open(PhysicalDevice physical,
                                                   llvm::ArrayRef<llvm::StringRef> features);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// In the device's own memory, which serves again once the last reference is gone.
  llvm::Expected<std::shared_ptr<Buffer>> allocate(int64_t bytes);
  llvm::Expected<const Pipeline *> makePipeline(llvm::StringRef spirv, const std::string &entry,
                                                uint32_t bindings, uint32_t pushConstantBytes);

  llvm::Error upload(Buffer &buffer, int64_t offset, llvm::ArrayRef<char> bytes);
  llvm::Error download(Buffer &buffer, int64_t offset, llvm::MutableArrayRef<char> bytes);
  llvm::Error copy(Buffer &from, int64_t fromOffset, Buffer &to, int64_t toOffset, int64_t bytes);
  llvm::Error dispatch(const Pipeline &pipeline, llvm::ArrayRef<Use> uses,
                       llvm::ArrayRef<int32_t> pushConstants, std::array<uint32_t, 3> workgroups);
  llvm::Error finish();

  const PhysicalDevice physical;
  /// How long the device has spent on finished commands, by its own clock.
  double busySeconds = 0;

private:
  explicit Gpu(PhysicalDevice physical) : physical(std::move(physical)) {}

  llvm::Error start(llvm::ArrayRef<llvm::StringRef> features);
  VkResult create(Buffer &buffer, int64_t capacity, VkMemoryPropertyFlags needed,
                  VkMemoryPropertyFlags preferred);
  void destroy(Buffer &buffer);
  llvm::Error destroyIdleBuffers();
  /// Makes ready for a command with these uses.
  llvm::Error prepare(llvm::ArrayRef<Use> uses);
  void barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);

  VkDevice device = nullptr;
  VkQueue queue = nullptr;
  VkCommandPool commandPool = nullptr;
  VkCommandBuffer commands = nullptr;
  VkDescriptorPool descriptorPool = nullptr;
  VkQueryPool timestamps = nullptr;
  VkFence fence = nullptr;
  std::deque<Pipeline> pipelines;
  std::vector<std::shared_ptr<Buffer>> buffers;
  /// Memory that the host sees, through which all transfers go.
  Buffer staging;
  char *staged = nullptr;

  /// These three start again from zero at `finish`.
  int64_t stagedBytes = 0;
  size_t recordedCommands = 0;
  size_t usedDescriptors = 0;
  int64_t barriers = 0;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_GPU_H
