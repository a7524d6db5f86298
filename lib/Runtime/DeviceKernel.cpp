#include "Runtime/DeviceKernel.h"

#include "Runtime/Vulkan/Host.h"
#include "Runtime/WeightSource.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

using vulkan::withPlace;

/// A shorter run is blurred by the barriers around it.
constexpr double kRoughDeviceSeconds = 1e-5;
constexpr int64_t kLeastCopiedBytes = 1 << 20, kMostCopiedBytes = 256 << 20;

class DeviceKernel final : public Callee {
public:
  DeviceKernel(std::string data, Signature signature)
      : data(std::move(data)), signature(std::move(signature)) {}

  Error open(const vulkan::PhysicalDevice &device, const Artifact &artifact,
             const WeightSource &weights) {
    vulkan::Description description =
        cantFail(vulkan::Description::parse(artifact.description, data));
    Expected<std::shared_ptr<vulkan::Gpu>> gpu = vulkan::Gpu::open(device, description.features);
    if (!gpu)
      return gpu.takeError();
    if (Error error = vulkan::Host::load(*gpu, std::move(description)).moveInto(host))
      return error;
    if (Error error =
            artifact.parameters ? loadWeights(*artifact.parameters, weights) : Error::success())
      return error;
    for (auto [number, array] : enumerate(arguments))
      if (Error error = upload(array, signature.arguments[number]))
        return withPlace(formatv("argument {0} of @{1}: ", number, signature.name),
                         std::move(error));
    return host->gpu->finish();
  }

  Error call() override {
    if (Error error = run())
      return error;
    return withPlace(signature.place, download());
  }

  Error rememberStates(const Signature &) override {
    for (auto [input, operand] : zip_equal(inputs, signature.arguments)) {
      if (!operand.isUpdated)
        continue;
      auto &[state, first] = snapshots.emplace_back(input.buffer, nullptr);
      if (Error error = host->gpu->allocate(state->bytes, /*lasts=*/true).moveInto(first))
        return error;
      if (Error error = host->gpu->copy(*state, 0, *first, 0, state->bytes))
        return error;
    }
    return host->gpu->finish();
  }

  Expected<double> time(int64_t calls) override {
    vulkan::Gpu &gpu = *host->gpu;
    gpu.marks.clear();
    host->visits.clear();
    double seconds = 0;
    for (int64_t done = 0; done < calls; ++done) {
      for (auto &[state, first] : snapshots)
        if (Error error = gpu.copy(*first, 0, *state, 0, state->bytes))
          return error;
      if (Error error = gpu.finish())
        return error;
      double start = gpu.busySeconds;
      if (Error error = run())
        return error;
      seconds += gpu.busySeconds - start;
    }
    return seconds;
  }

  std::optional<Profile> takeProfile(size_t groups, int64_t calls, double seconds) override {
    double share = 1 / static_cast<double>(calls);
    Profile profile{.seconds = seconds * share, .groups = std::vector<GroupProfile>(groups)};
    // The visits that have ended, and that no visit around them has taken off its time yet.
    SmallVector<std::pair<size_t, double>> inner;
    for (const vulkan::Visit &visit : host->visits) {
      double whole = host->gpu->marks[visit.end] - host->gpu->marks[visit.begin], own = whole;
      while (!inner.empty() && inner.back().first > visit.begin)
        own -= inner.pop_back_val().second;
      inner.emplace_back(visit.begin, whole);
      GroupProfile &group = profile.groups[visit.group];
      group.calls += share;
      group.seconds += own * share;
      group.operations += static_cast<double>(visit.operations) * share;
      group.bytes += static_cast<double>(visit.bytes) * share;
    }
    for (GroupProfile &group : profile.groups)
      group.isRough = group.seconds < kRoughDeviceSeconds * group.calls;
    return profile;
  }

  Expected<double> measureCopyRate(double bytes) override {
    vulkan::Gpu &gpu = *host->gpu;
    int64_t size =
        std::min(std::clamp(static_cast<int64_t>(bytes / 2), kLeastCopiedBytes, kMostCopiedBytes),
                 gpu.physical.facts.maxBufferBytes);
    std::array<vulkan::BufferRef, 2> ends;
    for (vulkan::BufferRef &end : ends)
      if (Error error = gpu.allocate(size).moveInto(end))
        return error;
    double best = 0;
    for (int round : seq(6)) {
      double start = gpu.busySeconds;
      if (Error error = gpu.copy(*ends[round % 2], 0, *ends[1 - round % 2], 0, size))
        return error;
      if (Error error = gpu.finish())
        return error;
      if (gpu.busySeconds > start)
        best = std::max(best, 2 * static_cast<double>(size) / (gpu.busySeconds - start));
    }
    return best;
  }

private:
  Error loadWeights(const Parameters &parameters, const WeightSource &weights) {
    if (Error error = weights.check(parameters.list))
      return error;
    auto next = parameters.list.begin();
    return host->loadWeights([&](const auto &, MutableArrayRef<char> room) {
      return weights.read(*next++, room.data());
    });
  }

  Error upload(const Array &array, const Operand &operand) {
    if (array.size() > INT32_MAX)
      return createStringError("an array on a device must have fewer than 2^31 elements");
    vulkan::Tensor &input = inputs.emplace_back();
    input.shape.assign(array.shape());
    input.original = operand.isWritten() ? ArrayRef<char>() : array.bytes();
    if (Error error =
            host->gpu->allocate(std::ssize(array.bytes()), /*lasts=*/true).moveInto(input.buffer))
      return error;
    return host->gpu->upload(*input.buffer, 0, array.bytes());
  }

  Error run() {
    outputs.clear();
    if (Error error = host->call(host->description.functions.front(), inputs).moveInto(outputs))
      return error;
    return withPlace(signature.place, host->gpu->finish());
  }

  Error download() {
    results.clear();
    for (auto [output, operand] : zip_equal(outputs, signature.results)) {
      Expected<Array> array = Array::allocate(operand.element, output.shape);
      if (!array)
        return array.takeError();
      results.push_back(std::move(*array));
      if (Error error = host->gpu->download(*output.buffer, 0, results.back().bytes()))
        return error;
    }
    for (auto [input, operand, array] : zip_equal(inputs, signature.arguments, arguments))
      if (operand.isWritten())
        if (Error error = host->gpu->download(*input.buffer, 0, array.bytes()))
          return error;
    return host->gpu->finish();
  }

  std::string data;
  Signature signature;
  std::unique_ptr<vulkan::Host> host;
  std::vector<vulkan::Tensor> inputs, outputs;
  /// Each updated argument, and what it was.
  SmallVector<std::pair<vulkan::BufferRef, vulkan::BufferRef>> snapshots;
};

} // namespace

Expected<std::unique_ptr<Callee>> loadOnDevice(const vulkan::PhysicalDevice &device,
                                               const Artifact &artifact,
                                               std::vector<Array> arguments,
                                               const Signature &signature,
                                               const WeightSource &weights) {
  auto kernel = std::make_unique<DeviceKernel>(artifact.data, signature);
  kernel->arguments = std::move(arguments);
  if (Error error = kernel->open(device, artifact, weights))
    return withPlace(signature.place, std::move(error));
  return kernel;
}

} // namespace pleat
