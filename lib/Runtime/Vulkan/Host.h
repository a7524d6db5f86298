// A compiled module on a device. It follows the description as any other host would.

#ifndef PLEAT_RUNTIME_VULKAN_HOST_H
#define PLEAT_RUNTIME_VULKAN_HOST_H

#include "Runtime/Vulkan/Description.h"
#include "Runtime/Vulkan/Gpu.h"

namespace pleat::vulkan {

/// The code of an error that is about weights, and of one that is about an operand.
constexpr std::errc kBadWeights = std::errc::bad_message, kBadOperand = std::errc::invalid_argument;

/// In row-major order.
struct Tensor {
  BufferRef buffer;
  llvm::SmallVector<int64_t, 4> shape;
  /// If the host has the elements too and they never change, it reads them without waiting.
  llvm::ArrayRef<char> original;
};

/// One run of a fusion group, in a module that was compiled for a profile.
struct Visit {
  int64_t group, operations, bytes;
  /// Positions in the device's `marks`.
  size_t begin, end;
};

class Host {
public:
  /// Fails if the device lacks what the module needs.
  static llvm::Expected<std::unique_ptr<Host>> load(std::shared_ptr<Gpu> gpu,
                                                    Description description);
  Host(const Host &) = delete;
  Host &operator=(const Host &) = delete;
  ~Host();

  /// Is given each of some weights in turn, and the room for it.
  using Fetch =
      llvm::function_ref<llvm::Error(const Description::Weight &, llvm::MutableArrayRef<char>)>;
  /// Fetches the parameters, or if `arePrepared` the weights that are kept. They replace the old
  /// ones once `approve` has succeeded.
  llvm::Error loadWeights(Fetch fetch, bool arePrepared = false,
                          llvm::function_ref<llvm::Error()> approve = nullptr);
  llvm::Error readWeight(const Description::Weight &weight, llvm::MutableArrayRef<char> room);

  /// The arguments have the function's ranks and static sizes. Commands may be left pending.
  llvm::Expected<std::vector<Tensor>> call(const Function &function,
                                           llvm::ArrayRef<Tensor> arguments);

  const std::shared_ptr<Gpu> gpu;
  const Description description;
  /// Of all calls since the device's marks were cleared.
  std::vector<Visit> visits;

private:
  class Call;

  Host(std::shared_ptr<Gpu> gpu, Description given);
  llvm::Error checkDevice() const;
  llvm::Error checkWeights() const;
  llvm::Error uploadGlobal(const Description::Global &global);

  /// By their buffers' numbers: the globals and the weights.
  std::vector<Tensor> lasting;
  std::vector<Pipelines> pipelines;
  bool hasWeights = false;
};

/// A file of docs/reference/weights.md, with parameters or prepared weights.
llvm::Error loadWeightsFile(Host &host, llvm::StringRef path);
llvm::Error saveWeightsFile(Host &host, int descriptor);

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_HOST_H
