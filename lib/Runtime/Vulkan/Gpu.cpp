#include "Runtime/Vulkan/Gpu.h"

#include "Runtime/Vulkan/Addresses.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kStagingBytes = 16 << 20;
/// Of one submission. A driver may reset a device whose submission takes seconds.
constexpr uint32_t kMostCommands = 2048;

} // namespace

Expected<std::shared_ptr<Gpu>> Gpu::open(PhysicalDevice physical, ArrayRef<std::string> features) {
  std::shared_ptr<Gpu> gpu(new Gpu(std::move(physical)));
  if (Error error = gpu->start(features))
    return error;
  return gpu;
}

Error Gpu::start(ArrayRef<std::string> features) {
  SmallVector<const char *> extensions;
  if (is_contained(features, "cooperativeMatrix"))
    extensions.push_back(kMatrixExtension);
  if (is_contained(features, "shaderBFloat16Type"))
    extensions.push_back(kBFloatExtension);
  Features enabled(physical.properties.apiVersion, extensions);
  for (auto [name, feature] : enabled.list())
    *feature = is_contained(features, name);
  enabled.v12.bufferDeviceAddress = physical.facts.hasAddresses;
  pinsSubgroups = enabled.v13.subgroupSizeControl && enabled.v13.computeFullSubgroups;
  float priority = 1;
  VkDeviceQueueCreateInfo queueInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                    .queueFamilyIndex = physical.queueFamily,
                                    .queueCount = 1,
                                    .pQueuePriorities = &priority};
  VkDeviceCreateInfo deviceInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &enabled.all,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queueInfo,
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  if (Error error = check(make(device, vkCreateDevice, physical.handle, &deviceInfo, nullptr),
                          "open " + physical.name()))
    return error;
  vkGetDeviceQueue(device, physical.queueFamily, 0, &queue);
  memory.emplace(device, physical);
  staging = std::make_unique<Buffer>(device);

  VkQueryPoolCreateInfo queryInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = kMostCommands + 2};
  VkFenceCreateInfo fenceInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkResult result = inTurn(
      [&] {
        return physical.timestampBits > 0
                   ? make(timestamps, vkCreateQueryPool, device, &queryInfo, nullptr)
                   : VK_SUCCESS;
      },
      [&] { return make(fence, vkCreateFence, device, &fenceInfo, nullptr); },
      [&] {
        return memory->create(*staging, kStagingBytes,
                              VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                  VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                              VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
      },
      [&] {
        return vkMapMemory(device, staging->memory, 0, VK_WHOLE_SIZE, 0,
                           reinterpret_cast<void **>(&staged));
      });
  recordings.emplace(device, physical.queueFamily, timestamps);
  return check(result, "open " + physical.name());
}

Gpu::~Gpu() {
  if (!device)
    return;
  (void)vkDeviceWaitIdle(device);
  recordings.reset();
  memory.reset();
  staging.reset();
  vkDestroyFence(device, fence, nullptr);
  vkDestroyQueryPool(device, timestamps, nullptr);
  vkDestroyDevice(device, nullptr);
}

Error Gpu::trim() {
  if (Error error = finish())
    return error;
  forgetRecordings();
  memory->destroyIdle();
  return Error::success();
}

Expected<BufferRef> Gpu::allocate(int64_t bytes, bool lasts) {
  auto [most, limit] = physical.facts.hasAddresses
                           ? std::pair(physical.maxAllocationBytes, "maxMemoryAllocationSize")
                           : std::pair(physical.facts.maxBufferBytes, "maxStorageBufferRange");
  if (bytes > most)
    return createStringError(std::errc::not_enough_memory,
                             "a buffer of %ld bytes is past the device's %s of %ld", bytes, limit,
                             most);
  // A small tenant would keep a large buffer from those that need it.
  int64_t capacity = padded(bytes);
  BufferRef buffer = memory->findIdle(capacity, lasts ? capacity : 4 * capacity, epoch);
  // Sizes that grow from call to call would otherwise each need a new one.
  int64_t grain = lasts ? 1 : static_cast<int64_t>(bit_ceil<uint64_t>(capacity) / 16);
  if (!buffer && (memory->isWasteful() ||
                  memory->add(std::min(divideCeilSigned(capacity, grain) * grain, padded(most)),
                              buffer) < VK_SUCCESS)) {
    if (Error error = trim())
      return error;
    if (Error error = check(memory->add(capacity, buffer), "allocate " + Twine(bytes) + " bytes"))
      return error;
  }
  buffer->bytes = bytes;
  return buffer;
}

Expected<std::unique_ptr<Pipeline>> Gpu::makePipeline(Shader shader, ArrayRef<uint32_t> addressed) {
  std::vector<uint32_t> rewritten;
  if (!addressed.empty()) {
    rewritten = accessByAddress(shader.code, addressed);
    shader.code = {reinterpret_cast<const char *>(rewritten.data()), 4 * rewritten.size()};
  }
  auto pipeline = std::make_unique<Pipeline>(device);
  uint32_t subgroupSize = shader.usesSubgroups && pinsSubgroups ? physical.facts.subgroupSize : 0;
  if (Error error =
          check(pipeline->create(shader, subgroupSize), "compile the kernel " + shader.entry))
    return error;
  return pipeline;
}

Error Gpu::add(Command command, ArrayRef<Use> uses) {
  if (pending.size() == kMostCommands)
    if (Error error = finish())
      return error;
  // Commands that share nothing, or only read it, may overlap.
  command.waits |= any_of(uses, [&](const Use &use) {
    return use.buffer->lastWrite == epoch || (use.writes && use.buffer->lastRead == epoch);
  });
  epoch += command.waits;
  for (const Use &use : uses)
    (use.writes ? use.buffer->lastWrite : use.buffer->lastRead) = epoch;
  pendingMarks += command.kind == Command::Mark;
  pending.push_back(std::move(command));
  return Error::success();
}

Error Gpu::copy(Buffer &from, int64_t fromOffset, Buffer &to, int64_t toOffset, int64_t bytes) {
  if (bytes == 0)
    return Error::success();
  return add({Command::Copy, {{from.handle, fromOffset, bytes}, {to.handle, toOffset, bytes}}},
             {{&from, false}, {&to, true}});
}

Expected<char *> Gpu::transfer(Use use, int64_t offset, int64_t bytes) {
  if (stagedBytes + bytes > kStagingBytes || pending.size() == kMostCommands)
    if (Error error = finish())
      return error;
  int64_t place = std::exchange(stagedBytes, stagedBytes + padded(bytes));
  Command command{Command::Copy,
                  {{staging->handle, place, bytes}, {use.buffer->handle, offset, bytes}}};
  if (!use.writes)
    std::swap(command.ranges[0], command.ranges[1]);
  if (Error error = add(std::move(command), use))
    return error;
  return staged + place;
}

Error Gpu::upload(Buffer &buffer, int64_t offset, ArrayRef<char> bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += kStagingBytes) {
    ArrayRef<char> piece = bytes.drop_front(done).take_front(kStagingBytes);
    Expected<char *> place = transfer({&buffer, true}, offset + done, std::ssize(piece));
    if (!place)
      return place.takeError();
    llvm::copy(piece, *place);
  }
  return Error::success();
}

Error Gpu::download(Buffer &buffer, int64_t offset, MutableArrayRef<char> bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += kStagingBytes) {
    MutableArrayRef<char> piece = bytes.drop_front(done).take_front(kStagingBytes);
    Expected<char *> place = transfer({&buffer, false}, offset + done, std::ssize(piece));
    if (!place)
      return place.takeError();
    downloads.emplace_back(*place, piece);
  }
  return Error::success();
}

Error Gpu::dispatch(const Shader &shader, Pipelines &pipelines, ArrayRef<Use> uses,
                    ArrayRef<int32_t> pushConstants, std::array<uint32_t, 3> workgroups) {
  Command command{Command::Dispatch, {}, nullptr, to_vector<8>(pushConstants), workgroups};
  std::vector<uint32_t> addressed;
  for (auto [binding, use] : enumerate(uses)) {
    const Buffer *bound = use.buffer;
    if (memory->isPastBinding(bound->bytes)) {
      addressed.push_back(binding);
      bound = bound->holder.get();
    }
    command.ranges.push_back({bound->handle, 0, padded(bound->bytes)});
  }
  std::unique_ptr<Pipeline> &pipeline = pipelines[addressed];
  if (!pipeline)
    if (Error error = makePipeline(shader, addressed).moveInto(pipeline))
      return error;
  command.pipeline = pipeline.get();
  return add(std::move(command), uses);
}

Error Gpu::mark() { return add({.kind = Command::Mark, .waits = true}, {}); }

VkResult Gpu::submit(MutableArrayRef<uint64_t> ticks) {
  if (hasBeenLost)
    return VK_ERROR_DEVICE_LOST;
  VkCommandBuffer commands = nullptr;
  VkSubmitInfo submission{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  VkResult result = inTurn([&] { return recordings->find(pending, commands); },
                           [&] { return vkQueueSubmit(queue, 1, &submission, fence); });
  if (result < VK_SUCCESS) {
    hasBeenLost = result == VK_ERROR_DEVICE_LOST;
    return result;
  }
  result = inTurn([&] { return vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX); },
                  [&] { return vkResetFences(device, 1, &fence); });
  // What may still be running cannot be built on.
  hasBeenLost = result < VK_SUCCESS;
  if (hasBeenLost || !timestamps)
    return result;
  return vkGetQueryPoolResults(device, timestamps, 0, ticks.size(), ticks.size() * sizeof ticks[0],
                               ticks.data(), sizeof ticks[0],
                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

Error Gpu::finish() {
  if (pending.empty())
    return Error::success();
  SmallVector<uint64_t> ticks(2 + pendingMarks);
  VkResult result = submit(ticks);
  if (result >= VK_SUCCESS) {
    for (auto [source, target] : downloads)
      std::copy_n(source, target.size(), target.data());
    auto timeOf = [&](uint64_t tick) {
      uint64_t elapsed = (tick - ticks[0]) & maskTrailingOnes<uint64_t>(physical.timestampBits);
      return busySeconds +
             1e-9 * physical.properties.limits.timestampPeriod * static_cast<double>(elapsed);
    };
    transform(ArrayRef(ticks).drop_front().drop_back(), std::back_inserter(marks), timeOf);
    busySeconds = timeOf(ticks.back());
  }
  abandon();
  return check(result, "run on " + physical.name());
}

void Gpu::abandon() {
  pending.clear();
  downloads.clear();
  stagedBytes = 0;
  pendingMarks = 0;
  ++epoch;
}

} // namespace pleat::vulkan
