#ifndef PLEAT_RUNTIME_VULKAN_LAUNCHER_H
#define PLEAT_RUNTIME_VULKAN_LAUNCHER_H

#include "Driver/Compiler.h"
#include "Runtime/Array.h"
#include "Runtime/Vulkan/Gpu.h"

#include "llvm/Support/JSON.h"

namespace pleat::vulkan {

/// One compiled function with its operands on a device. It follows the description as any other
/// host would; see docs/reference/vulkan-format.md.
class Launcher {
public:
  /// Takes an artifact of `Format::Jit` with one function, and uploads the globals and arguments.
  static llvm::Expected<std::unique_ptr<Launcher>> load(const PhysicalDevice &device,
                                                        Artifact artifact,
                                                        const Signature &signature,
                                                        std::vector<Array> arguments);

  /// Gives the time that the device spent on that many calls.
  llvm::Expected<double> call(int64_t times);

  /// After a call: reads the results, and the memref arguments.
  llvm::Error download();

  std::vector<Array> arguments;
  std::vector<Array> results;

private:
  using Object = llvm::json::Object;

  struct Kernel {
    const Object *described;
    /// Made when it is first needed.
    const Pipeline *pipeline = nullptr;
  };

  Launcher() = default;

  llvm::Error open(const PhysicalDevice &device);
  llvm::Error uploadGlobal(const Object &global);
  llvm::Error uploadArgument(const Object &argument, const Array &array);

  llvm::Error runAll(const llvm::json::Array &steps);
  llvm::Error run(const Object &step);
  llvm::Error allocate(llvm::StringRef name, int64_t count, int64_t elementBytes);
  llvm::Error dispatch(const Object &step);
  llvm::Error copy(const Object &step);
  llvm::Error repeat(const Object &step);
  llvm::Expected<int64_t> read(llvm::StringRef name, int64_t offset, int64_t bytes);

  int64_t evaluate(const llvm::json::Value &expression) const;
  int64_t evaluate(const Object &step, llvm::StringRef key) const;
  Buffer &bufferOf(const Object &step, llvm::StringRef key = "buffer") const;

  Artifact artifact;
  Signature signature;
  Object description;
  const Object *function = nullptr;
  std::unique_ptr<Gpu> gpu;
  llvm::StringMap<Kernel> kernels;
  llvm::StringMap<int64_t> variables;
  llvm::StringMap<std::shared_ptr<Buffer>> buffers;
  /// The host's copies of buffers that never change, which it reads without waiting.
  llvm::StringMap<llvm::ArrayRef<char>> originals;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_LAUNCHER_H
