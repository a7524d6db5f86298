#ifndef PLEAT_RUNTIME_VULKAN_GPU_H
#define PLEAT_RUNTIME_VULKAN_GPU_H

#include "Runtime/Vulkan/Memory.h"
#include "Runtime/Vulkan/Recordings.h"

namespace pleat::vulkan {

struct Use {
  Buffer *buffer;
  bool writes;
};

/// Those that one shader has needed so far, by the bindings whose buffers are too large to bind.
using Pipelines = std::map<std::vector<uint32_t>, std::unique_ptr<Pipeline>>;

/// An open device with one queue. Commands take effect in the order of the calls, but need not run
/// before `finish`. One thread may use it at a time, but any may let go of a buffer.
class Gpu {
public:
  /// Enables `features`, and no others.
  static llvm::Expected<std::shared_ptr<Gpu>> open(PhysicalDevice physical,
                                                   llvm::ArrayRef<std::string> features);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// In the device's own memory, which serves again once the last reference is gone. One that
  /// `lasts` takes no more than it needs.
  llvm::Expected<BufferRef> allocate(int64_t bytes, bool lasts = false);
  /// Gives the device back what nothing uses.
  llvm::Error trim();
  /// Call it before a pipeline is destroyed.
  void forgetRecordings() { recordings->clear(); }

  llvm::Error upload(Buffer &buffer, int64_t offset, llvm::ArrayRef<char> bytes);
  /// `bytes` are filled by the end of the next `finish`.
  llvm::Error download(Buffer &buffer, int64_t offset, llvm::MutableArrayRef<char> bytes);
  llvm::Error copy(Buffer &from, int64_t fromOffset, Buffer &to, int64_t toOffset, int64_t bytes);
  llvm::Error dispatch(const Shader &shader, Pipelines &pipelines, llvm::ArrayRef<Use> uses,
                       llvm::ArrayRef<int32_t> pushConstants, std::array<uint32_t, 3> workgroups);
  /// Adds to `marks` what `busySeconds` is between the commands before and after.
  llvm::Error mark();
  size_t countMarks() const { return marks.size() + pendingMarks; }
  llvm::Error finish();
  /// Drops the commands that have not run.
  void abandon();
  bool isLost() const { return hasBeenLost; }

  const PhysicalDevice physical;
  /// How long the device has spent on finished commands, by its own clock.
  double busySeconds = 0;
  std::vector<double> marks;

private:
  explicit Gpu(PhysicalDevice physical) : physical(std::move(physical)) {}

  llvm::Error start(llvm::ArrayRef<std::string> features);
  llvm::Expected<std::unique_ptr<Pipeline>> makePipeline(Shader shader,
                                                         llvm::ArrayRef<uint32_t> addressed);
  llvm::Error add(Command command, llvm::ArrayRef<Use> uses);
  /// Adds a copy to or from the next bytes of `staging`, and gives their address.
  llvm::Expected<char *> transfer(Use use, int64_t offset, int64_t bytes);
  VkResult submit(llvm::MutableArrayRef<uint64_t> ticks);

  VkDevice device = nullptr;
  VkQueue queue = nullptr;
  VkQueryPool timestamps = nullptr;
  VkFence fence = nullptr;
  bool pinsSubgroups = false, hasBeenLost = false;
  std::optional<Memory> memory;
  std::optional<Recordings> recordings;
  /// Memory that the host sees, through which all transfers go.
  std::unique_ptr<Buffer> staging;
  char *staged = nullptr;

  /// These start again at `finish`.
  std::vector<Command> pending;
  std::vector<std::pair<const char *, llvm::MutableArrayRef<char>>> downloads;
  int64_t stagedBytes = 0;
  size_t pendingMarks = 0;
  /// Counts barriers and submissions. The commands of one epoch may overlap.
  int64_t epoch = 0;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_GPU_H
