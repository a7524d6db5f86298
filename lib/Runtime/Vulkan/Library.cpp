// What the Python package calls, in libpleat_vulkan.so. The functions of a module and of its
// weights mirror those of docs/reference/calling-convention.md, with the same statuses. An operand
// may also be on the device: its `data` is then an array of `pleat_vulkan_make_array`.

#include "Runtime/Vulkan/Host.h"

#include "llvm/Support/FormatVariadic.h"

#include <atomic>
#include <dlpack/dlpack.h>
#include <mutex>
#include <unistd.h>

using namespace llvm;
using namespace pleat::vulkan;

namespace {

enum Status : uint8_t {
  Done = 0,
  BadOperand = 1,
  Failed = 2,
  OutOfMemory = 3,
  SizesUnknown = 5,
  BadWeights = 6
};

struct Module {
  std::string data;
  std::unique_ptr<Host> host;
};

struct DeviceArray {
  std::shared_ptr<Gpu> gpu;
  BufferRef buffer;
};

/// No destructor runs at exit, where the driver may be gone.
struct Shared {
  std::recursive_mutex mutex;
  std::vector<PhysicalDevice> devices;
  /// By the place in that list.
  std::map<size_t, std::shared_ptr<Gpu>> open;
};
Shared &shared = *new Shared;
std::atomic<pid_t> owner;
thread_local std::string message;

bool isForked() {
  pid_t first = 0;
  return !owner.compare_exchange_strong(first, getpid()) && first != getpid();
}

int perform(function_ref<Error()> action) {
  if (isForked()) {
    message = "Vulkan does not survive a fork; start processes with the method 'spawn'";
    return Failed;
  }
  std::scoped_lock lock(shared.mutex);
  int status = Done;
  handleAllErrors(action(), [&](const ErrorInfoBase &error) {
    message = error.message();
    std::error_code code = error.convertToErrorCode();
    status = code == kBadOperand                    ? BadOperand
             : code == kBadWeights                  ? BadWeights
             : code == std::errc::not_enough_memory ? OutOfMemory
             : code == std::errc::not_supported     ? SizesUnknown
                                                    : Failed;
  });
  return status;
}

/// All modules share a device, so that an array can pass between them.
Expected<std::shared_ptr<Gpu>> openDevice(StringRef choice) {
  if (shared.devices.empty())
    if (Error error = listDevices().moveInto(shared.devices))
      return error;
  Expected<size_t> number = findDevice(shared.devices, choice);
  if (!number)
    return number.takeError();
  std::shared_ptr<Gpu> &gpu = shared.open[*number];
  const PhysicalDevice &physical = shared.devices[*number];
  if (!gpu || gpu->isLost())
    if (Error error = Gpu::open(physical, physical.features).moveInto(gpu))
      return error;
  return gpu;
}

ArrayRef<int64_t> shapeOf(const DLTensor &tensor) { return {tensor.shape, size_t(tensor.ndim)}; }
bool isOnDevice(const DLTensor &tensor) { return tensor.device.device_type == kDLVulkan; }
const DeviceArray &arrayOf(const DLTensor &tensor) {
  return *static_cast<DeviceArray *>(tensor.data);
}

MutableArrayRef<char> bytesOf(const DLTensor &tensor) {
  return {static_cast<char *>(tensor.data) + tensor.byte_offset,
          product_of(shapeOf(tensor), size_t(tensor.dtype.bits / 8))};
}

bool overlap(const DLTensor &first, const DLTensor &second) {
  if (isOnDevice(first) || isOnDevice(second))
    return first.data == second.data;
  ArrayRef<char> left = bytesOf(first), right = bytesOf(second);
  return std::max(left.begin(), right.begin()) < std::min(left.end(), right.end());
}

class Call {
public:
  enum Mode : uint8_t { Fill, Allocate, FindShapes };

  Call(Host &host, const Function &function, const DLTensor *arguments, DLTensor *results,
       Mode mode)
      : host(host), gpu(*host.gpu), function(function), mode(mode),
        arguments(arguments, function.arguments.size()), results(results, function.results.size()) {
  }

  Error run() {
    Error error = tryToRun();
    if (error)
      gpu.abandon();
    return error;
  }

private:
  const OperandType &typeOf(size_t number) const {
    return number < arguments.size() ? function.arguments[number]
                                     : function.results[number - arguments.size()];
  }
  const DLTensor &tensorOf(size_t number) const {
    return number < arguments.size() ? arguments[number] : results[number - arguments.size()];
  }

  std::string roleOf(size_t number) const {
    const std::string &name = typeOf(number).name;
    return (number < arguments.size() ? "argument " + std::to_string(number)
                                      : "result " + std::to_string(number - arguments.size())) +
           (name.empty() ? "" : " '" + name + "'");
  }

  Error refuse(size_t number, const Twine &fault) const {
    return createStringError(make_error_code(kBadOperand), roleOf(number) + " of @" +
                                                               function.name + " (" +
                                                               typeOf(number).type + ") " + fault);
  }

  Error checkOperand(size_t number) const {
    const OperandType &type = typeOf(number);
    const DLTensor &tensor = tensorOf(number);
    ArrayRef<int64_t> shape = shapeOf(tensor);
    bool isInteger = tensor.dtype.code == kDLInt || tensor.dtype.code == kDLUInt;
    if ((std::cmp_not_equal(tensor.dtype.code, type.typeCode) && !(isInteger && type.isSignless)) ||
        tensor.dtype.bits != 8 * type.elementBytes || tensor.dtype.lanes != 1)
      return refuse(number, "was given elements that are not " + type.element);
    if (!equal(shape, type.shape, [](int64_t size, const Expression &wanted) {
          return wanted.kind != Expression::Number || wanted.value == size;
        }))
      return refuse(number, formatv("was given the shape [{0}]", iterator_range(shape)));
    if (isOnDevice(tensor))
      return arrayOf(tensor).gpu == host.gpu
                 ? Error::success()
                 : refuse(number, "is on another device, or on one that was lost");
    if (!is_contained({kDLCPU, kDLCUDAHost, kDLROCMHost}, tensor.device.device_type))
      return refuse(number, "is neither in the CPU's memory nor a pleat.DeviceArray");
    int64_t stride = 1;
    for (size_t dim = shape.size(); tensor.strides && dim-- > 0; stride *= shape[dim])
      if (shape[dim] > 1 && tensor.strides[dim] != stride && !is_contained(shape, 0))
        return refuse(number, "is not contiguous in row-major order");
    return Error::success();
  }

  Error checkOperands() const {
    size_t count = arguments.size() + (mode == Fill ? results.size() : 0);
    for (size_t number : seq(count))
      if (Error error = checkOperand(number))
        return error;
    for (size_t number : seq(count))
      if (number >= arguments.size() || typeOf(number).isWritable)
        for (size_t other : seq(count))
          if (other != number && overlap(tensorOf(number), tensorOf(other)))
            return refuse(number, "overlaps " + roleOf(other));
    return Error::success();
  }

  Error bring(const DLTensor &given, bool isWritten, Tensor &tensor) const {
    tensor.shape.assign(shapeOf(given));
    if (isOnDevice(given) && (!isWritten || mode != FindShapes)) {
      tensor.buffer = arrayOf(given).buffer;
      return Error::success();
    }
    int64_t bytes = std::ssize(bytesOf(given));
    if (bytes / (given.dtype.bits / 8) > INT32_MAX)
      return createStringError("an array on a device must have fewer than 2^31 elements");
    if (Error error = gpu.allocate(bytes).moveInto(tensor.buffer))
      return error;
    if (isOnDevice(given))
      return gpu.copy(*arrayOf(given).buffer, 0, *tensor.buffer, 0, bytes);
    tensor.original = isWritten ? ArrayRef<char>() : bytesOf(given);
    return gpu.upload(*tensor.buffer, 0, bytesOf(given));
  }

  Error deliver(const Tensor &tensor, const DLTensor &target) const {
    return isOnDevice(target)
               ? gpu.copy(*tensor.buffer, 0, *arrayOf(target).buffer, 0, tensor.buffer->bytes)
               : gpu.download(*tensor.buffer, 0, bytesOf(target));
  }

  bool hasVariables() const {
    const Description &all = host.description;
    return any_of(all.globals, [](auto &each) { return each.isWritable && !each.isWorkspace; }) ||
           any_of(all.weights, [](auto &each) { return each.isWritable; });
  }

  Error tryToRun() {
    if (Error error = checkOperands())
      return error;
    if (mode == FindShapes && hasVariables())
      return createStringError(std::errc::not_supported,
                               "on a GPU, shapes are found by a trial run, and this program has a "
                               "mutable global; let the call allocate its results");
    std::vector<Tensor> inputs(arguments.size());
    for (auto [given, type, input] : zip_equal(arguments, function.arguments, inputs))
      if (Error error = bring(given, type.isWritable, input))
        return error;
    Expected<std::vector<Tensor>> outputs = host.call(function, inputs);
    if (!outputs)
      return outputs.takeError();
    for (auto [number, output, result, type] : enumerate(*outputs, results, function.results)) {
      if (mode == Fill && shapeOf(result) != ArrayRef(output.shape))
        return refuse(arguments.size() + number,
                      "does not have the shape that the arguments give it");
      if (mode == Fill)
        continue;
      result = {.device = {kDLCPU, 0},
                .ndim = static_cast<int32_t>(output.shape.size()),
                .dtype = {uint8_t(type.typeCode), uint8_t(8 * type.elementBytes), 1},
                .shape = result.shape};
      llvm::copy(output.shape, result.shape);
    }
    return mode == FindShapes ? gpu.finish() : deliverAll(inputs, *outputs);
  }

  /// Results are where the arguments are.
  Error deliverAll(ArrayRef<Tensor> inputs, ArrayRef<Tensor> outputs) {
    bool staysOnDevice = mode == Allocate && any_of(arguments, isOnDevice);
    std::vector<std::unique_ptr<void, FreeDeleter>> blocks;
    for (auto [output, result] : zip_equal(outputs, results)) {
      if (mode == Allocate && !staysOnDevice) {
        result.data =
            blocks.emplace_back(std::aligned_alloc(64, alignTo(output.buffer->bytes + 1, 64)))
                .get();
        if (!result.data)
          return createStringError(std::errc::not_enough_memory, "cannot allocate a result");
      }
      if (Error error = staysOnDevice ? Error::success() : deliver(output, result))
        return error;
    }
    for (auto [given, type, input] : zip_equal(arguments, function.arguments, inputs))
      if (type.isWritable && !isOnDevice(given))
        if (Error error = deliver(input, given))
          return error;
    if (Error error = gpu.finish())
      return withPlace(function.place, std::move(error));
    for (auto [block, result] : zip(blocks, results))
      result.data = block.release();
    for (auto [output, result] : zip_equal(outputs, results)) {
      if (!staysOnDevice)
        break;
      result.data = new DeviceArray{host.gpu, output.buffer};
      result.device.device_type = kDLVulkan;
    }
    return Error::success();
  }

  Host &host;
  Gpu &gpu;
  const Function &function;
  Mode mode;
  ArrayRef<DLTensor> arguments;
  MutableArrayRef<DLTensor> results;
};

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

const char *pleat_vulkan_error() { return message.c_str(); }

int pleat_vulkan_open(const char *device, const char *description, const char *data, size_t bytes,
                      Module **opened) {
  return perform([&]() -> Error {
    auto module = std::make_unique<Module>(std::string(data, bytes));
    Expected<Description> parsed = Description::parse(description, module->data);
    Expected<std::shared_ptr<Gpu>> gpu = parsed ? openDevice(device) : parsed.takeError();
    if (!gpu)
      return gpu.takeError();
    if (Error error = Host::load(*gpu, std::move(*parsed)).moveInto(module->host))
      return error;
    *opened = module.release();
    return Error::success();
  });
}

void pleat_vulkan_close(Module *module) {
  perform([&] {
    delete module;
    return Error::success();
  });
}

/// `mode` is 0 for `pleat_f`, 1 for `pleat_f_allocating` and 2 for `pleat_f_shapes`.
int pleat_vulkan_call(Module *module, size_t function, int mode, const DLTensor *arguments,
                      DLTensor *results) {
  return perform([&] {
    Host &host = *module->host;
    return Call(host, host.description.functions[function], arguments, results,
                static_cast<Call::Mode>(mode))
        .run();
  });
}

int pleat_vulkan_prepare(Module *module, int (*fetch)(void *, int64_t, const char *, void *),
                         void *context) {
  return perform([&] {
    return module->host->loadWeights(
        [&](const Description::Weight &weight, MutableArrayRef<char> room) {
          const char *name = weight.parameter.c_str();
          return fetch(room.data(), weight.bytes, name, context) == 0
                     ? Error::success()
                     : createStringError(kBadWeights, "cannot get the parameter '%s'", name);
        });
  });
}

int pleat_vulkan_load(Module *module, const char *path) {
  return perform([&] { return loadWeightsFile(*module->host, path); });
}

int pleat_vulkan_save(Module *module, int descriptor, void *, void *) {
  return perform([&] { return saveWeightsFile(*module->host, descriptor); });
}

int pleat_vulkan_make_array(const char *device, const char *data, int64_t bytes,
                            DeviceArray **made) {
  return perform([&]() -> Error {
    auto array = std::make_unique<DeviceArray>();
    if (Error error = openDevice(device).moveInto(array->gpu))
      return error;
    if (Error error = array->gpu->allocate(bytes, /*lasts=*/true).moveInto(array->buffer))
      return error;
    if (Error error = array->gpu->upload(*array->buffer, 0, {data, size_t(bytes)}))
      return error;
    if (Error error = array->gpu->finish())
      return error;
    *made = array.release();
    return Error::success();
  });
}

int pleat_vulkan_read_array(DeviceArray *array, char *data) {
  return perform([&] {
    Error error = array->gpu->download(*array->buffer, 0, {data, size_t(array->buffer->bytes)});
    return error ? std::move(error) : array->gpu->finish();
  });
}

void pleat_vulkan_free_array(DeviceArray *array) {
  perform([&] {
    delete array;
    return Error::success();
  });
}
}
// NOLINTEND(readability-identifier-naming)
