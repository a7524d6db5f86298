#include "Runtime/Vulkan/Host.h"

#include "Runtime/Vulkan/Facts.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kTooManyElements = int64_t{1} << 31;

Error checkRange(const Buffer &buffer, int64_t offset, int64_t bytes) {
  if (offset >= 0 && bytes >= 0 && offset <= buffer.bytes && bytes <= buffer.bytes - offset)
    return Error::success();
  return createStringError(formatv("an access of {0} bytes at {1} lies outside a buffer of {2}",
                                   bytes, offset, buffer.bytes));
}

} // namespace

/// The names of one call.
class Host::Call {
public:
  Call(Host &host, const Function &function, bool allocatesToLast = false)
      : host(host), gpu(*host.gpu), function(function), lasts(allocatesToLast),
        buffers(host.lasting), variables(host.description.variableCount) {}

  Expected<std::vector<Tensor>> run(ArrayRef<Tensor> arguments) {
    for (auto [number, type, argument] : enumerate(function.arguments, arguments)) {
      buffers[type.buffer] = argument;
      if (!bindSizes(type, argument.shape))
        return createStringError(make_error_code(kBadOperand),
                                 formatv("{0}argument {1} of @{2}: it has other strides than {3}",
                                         function.place, number, function.name, type.type));
    }
    if (Error error = runAll(function.steps))
      return error;
    std::vector<Tensor> results;
    for (const OperandType &type : function.results) {
      Tensor &result = results.emplace_back(Tensor{buffers[type.buffer].buffer});
      int64_t bytes = type.elementBytes;
      for (const Expression &size : type.shape)
        if (result.shape.emplace_back(evaluate(size)) < 0 ||
            MulOverflow(bytes, result.shape.back(), bytes))
          bytes = -1;
      if (!result.buffer || bytes != result.buffer->bytes)
        return createStringError(function.place + "a result does not have the size of its shape");
    }
    return results;
  }

private:
  bool bindSizes(const OperandType &type, ArrayRef<int64_t> shape) {
    int64_t stride = 1;
    for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
      if (type.shape[dim].kind == Expression::Variable)
        variables[type.shape[dim].value] = shape[dim];
      if (type.strides.empty())
        continue;
      if (type.strides[dim].kind == Expression::Variable)
        variables[type.strides[dim].value] = stride;
      else if (!is_contained(shape, 0) && shape[dim] > 1 && type.strides[dim].value != stride)
        return false;
    }
    return true;
  }

  int64_t evaluate(const Expression &expression) const {
    const std::vector<Expression> &operands = expression.operands;
    switch (expression.kind) {
    case Expression::Number:
      return expression.value;
    case Expression::Variable:
      return variables[expression.value];
    case Expression::Bytes:
      return buffers[expression.value].buffer ? buffers[expression.value].buffer->bytes : 0;
    case Expression::Select:
      return evaluate(operands[evaluate(operands[0]) != 0 ? 1 : 2]);
    case Expression::Binary:
      break;
    }
    return static_cast<int64_t>(expression.apply(evaluate(operands[0]), evaluate(operands[1])));
  }

  Error runAll(ArrayRef<Step> steps) {
    for (const Step &step : steps)
      // Steps without a place have nested ones, or whole messages.
      if (Error error = runOne(step))
        return withPlace(step.kind == Step::Check ? "" : step.text, std::move(error));
    return Error::success();
  }

  Error runOne(const Step &step) {
    bool namesNew = is_contained({Step::Allocate, Step::Alias, Step::Release}, step.kind);
    for (size_t name : drop_begin(step.buffers, namesNew))
      if (!buffers[name].buffer && step.kind != Step::Alias)
        return createStringError("the description uses a buffer that it has not made");
    auto number = [&](size_t place) { return evaluate(step.numbers[place]); };
    Tensor *own = step.buffers.empty() ? nullptr : &buffers[step.buffers[0]];
    switch (step.kind) {
    case Step::Set:
      variables[step.target] = number(0);
      break;
    case Step::Allocate:
      return allocate(*own, number(0), number(1));
    case Step::Alias:
      *own = Tensor(buffers[step.buffers[1]]);
      break;
    case Step::Release:
      *own = {};
      break;
    case Step::Dispatch:
      return dispatch(step);
    case Step::Copy:
      return copy(*buffers[step.buffers[1]].buffer, number(1), *own->buffer, number(0), number(2));
    case Step::Write:
      return write(*own->buffer, number(0), static_cast<int32_t>(number(1)));
    case Step::Read:
      return read(*own, number(0), std::min<int64_t>(number(1), 8))
          .moveInto(variables[step.target]);
    case Step::If:
      return runAll(step.parts[number(0) == 0]);
    case Step::While:
      return repeat(step);
    case Step::Check:
      return number(0) != 0 ? Error::success() : createStringError(Twine(step.text));
    case Step::Report:
      return report(*own);
    case Step::Enter:
      entered.push_back(gpu.countMarks());
      return gpu.mark();
    case Step::Leave:
      host.visits.push_back({number(0), number(1), number(2),
                             entered.empty() ? 0 : entered.pop_back_val(), gpu.countMarks()});
      return gpu.mark();
    }
    return Error::success();
  }

  Error repeat(const Step &step) {
    while (true) {
      if (Error error = runAll(step.parts[0]))
        return error;
      if (evaluate(step.numbers[0]) == 0)
        return Error::success();
      if (Error error = runAll(step.parts[1]))
        return error;
    }
  }

  Error allocate(Tensor &tensor, int64_t count, int64_t elementBytes) {
    if (count < 0 || count >= kTooManyElements || !isUInt<16>(elementBytes))
      return createStringError("cannot allocate a buffer of a negative size, or of 2^31 elements "
                               "or more, on a device");
    tensor = {};
    return gpu.allocate(count * elementBytes, lasts).moveInto(tensor.buffer);
  }

  Error dispatch(const Step &step) {
    auto numbers =
        map_to_vector<16>(step.numbers, [&](const Expression &each) { return evaluate(each); });
    ArrayRef<int64_t> counts = ArrayRef(numbers).take_front(3);
    if (any_of(counts, [](int64_t count) { return count <= 0; }))
      return Error::success();
    std::array<uint32_t, 3> workgroups{};
    for (auto [taken, count, most] :
         zip_equal(workgroups, counts, gpu.physical.facts.maxWorkgroups)) {
      if (count > most)
        return createStringError(formatv(
            "{0} workgroups are past the device's maxComputeWorkGroupCount of {1}", count, most));
      taken = count;
    }
    SmallVector<int32_t> words;
    for (int64_t word : drop_begin(numbers, 3)) {
      if (!isInt<32>(word))
        return createStringError(
            formatv("the index {0} does not fit the 32 bits that it has on a device", word));
      words.push_back(static_cast<int32_t>(word));
    }
    const Description::Kernel &kernel = host.description.kernels[step.target];
    SmallVector<Use, 8> uses;
    for (auto [name, writes] : zip_equal(step.buffers, kernel.writes))
      uses.push_back({buffers[name].buffer.get(), writes});
    return gpu.dispatch(kernel.shader, host.pipelines[step.target], uses, words, workgroups);
  }

  Error copy(Buffer &from, int64_t fromOffset, Buffer &to, int64_t toOffset, int64_t bytes) {
    if (bytes == 0 || (&from == &to && fromOffset == toOffset))
      return Error::success();
    if (Error error = checkRange(from, fromOffset, bytes))
      return error;
    if (Error error = checkRange(to, toOffset, bytes))
      return error;
    if (&from == &to && std::abs(fromOffset - toOffset) < bytes)
      return createStringError("the source and the target of a copy overlap");
    return gpu.copy(from, fromOffset, to, toOffset, bytes);
  }

  Error write(Buffer &buffer, int64_t offset, int32_t word) {
    if (Error error = checkRange(buffer, offset, sizeof word))
      return error;
    return gpu.upload(buffer, offset, {reinterpret_cast<const char *>(&word), sizeof word});
  }

  Expected<int64_t> read(const Tensor &tensor, int64_t offset, int64_t bytes) {
    if (Error error = checkRange(*tensor.buffer, offset, bytes))
      return error;
    int64_t value = 0;
    MutableArrayRef<char> low(reinterpret_cast<char *>(&value), bytes);
    if (!tensor.original.empty()) {
      llvm::copy(tensor.original.slice(offset, bytes), low.data());
      return value;
    }
    if (Error error = gpu.download(*tensor.buffer, offset, low))
      return error;
    if (Error error = gpu.finish())
      return error;
    return value;
  }

  Error report(const Tensor &status) {
    Expected<int64_t> failure = read(status, 0, 4);
    if (!failure)
      return withPlace(function.place, failure.takeError());
    if (*failure == 0)
      return Error::success();
    ArrayRef<std::string> messages = host.description.failures;
    return createStringError(*failure <= std::ssize(messages) ? Twine(messages[*failure - 1])
                                                              : Twine("a kernel failed"));
  }

  Host &host;
  Gpu &gpu;
  const Function &function;
  bool lasts;
  std::vector<Tensor> buffers;
  std::vector<int64_t> variables;
  /// The marks of the groups that are running.
  SmallVector<size_t> entered;
};

Host::Host(std::shared_ptr<Gpu> gpu, Description given)
    : gpu(std::move(gpu)), description(std::move(given)), lasting(description.bufferCount),
      pipelines(description.kernels.size()) {}

Host::~Host() {
  gpu->abandon();
  lasting.clear();
  cantFail(gpu->trim());
}

Expected<std::unique_ptr<Host>> Host::load(std::shared_ptr<Gpu> gpu, Description description) {
  std::unique_ptr<Host> host(new Host(std::move(gpu), std::move(description)));
  if (Error error = host->checkDevice())
    return error;
  for (const Description::Global &global : host->description.globals)
    if (Error error = host->uploadGlobal(global))
      return error;
  if (Error error = host->gpu->finish())
    return error;
  return host;
}

Error Host::checkDevice() const {
  const PhysicalDevice &device = gpu->physical;
  auto lacks = [&](const Twine &what) {
    return createStringError(device.name() + " lacks " + what + "; compile for this device");
  };
  StringMap<int64_t> facts = listFacts(device.facts);
  for (const std::string &name : description.features)
    if (!is_contained(device.features, name) && !facts.lookup(name))
      return lacks(name);
  for (const auto &[name, least] : description.limits)
    if (facts.lookup(name) < least)
      return lacks("a " + name + " of " + Twine(least));
  if (description.subgroupSize != 0 && description.subgroupSize != device.facts.subgroupSize)
    return lacks("subgroups of " + Twine(description.subgroupSize));
  for (const std::string &name : description.multiplies)
    if (none_of(device.facts.multiplies, [&](const auto &row) { return row.name() == name; }))
      return lacks("the instruction '" + name + "'");
  return Error::success();
}

Error Host::checkWeights() const {
  return hasWeights || description.weights.empty()
             ? Error::success()
             : createStringError(kBadWeights, "the program's weights have not been loaded");
}

Error Host::uploadGlobal(const Description::Global &global) {
  Tensor &tensor = lasting[global.buffer];
  if (Error error = gpu->allocate(global.bytes, /*lasts=*/true).moveInto(tensor.buffer))
    return error;
  ArrayRef<char> contents(global.contents.data(), global.contents.size());
  std::vector<char> repeated;
  if (!contents.empty() && std::ssize(contents) < global.bytes) {
    while (std::ssize(repeated) < global.bytes)
      append_range(repeated, contents);
    contents = repeated;
  } else if (!global.isWritable) {
    tensor.original = contents;
  }
  return gpu->upload(*tensor.buffer, 0, contents.take_front(global.bytes));
}

Error Host::loadWeights(Fetch fetch, bool arePrepared, function_ref<Error()> approve) {
  scope_exit tidy([&] {
    gpu->abandon();
    cantFail(gpu->trim());
  });
  std::vector<Tensor> made(lasting.size());
  std::vector<int64_t> readers(lasting.size());
  for (const Description::Weight &weight : description.weights) {
    readers[weight.buffer] += weight.isKept;
    for (size_t input : weight.inputs)
      ++readers[input];
  }
  for (const Description::Weight &weight : description.weights) {
    if (arePrepared && !weight.isKept)
      continue;
    Tensor &tensor = made[weight.buffer];
    if (arePrepared || !weight.preparation) {
      if (Error error = gpu->allocate(weight.bytes, /*lasts=*/true).moveInto(tensor.buffer))
        return error;
      std::unique_ptr<WritableMemoryBuffer> room =
          WritableMemoryBuffer::getNewUninitMemBuffer(weight.bytes);
      if (!room)
        return createStringError(std::errc::not_enough_memory, "cannot allocate the weights");
      if (Error error = fetch(weight, room->getBuffer()))
        return error;
      if (Error error = gpu->upload(*tensor.buffer, 0, room->getBuffer()))
        return error;
      continue;
    }
    auto inputs = map_to_vector(weight.inputs, [&](size_t input) {
      return --readers[input] == 0 ? std::move(made[input]) : made[input];
    });
    Expected<std::vector<Tensor>> results =
        Call(*this, description.preparations[*weight.preparation], /*allocatesToLast=*/true)
            .run(inputs);
    if (!results)
      return results.takeError();
    tensor.buffer = results->front().buffer;
  }
  if (Error error = gpu->finish())
    return error;
  if (Error error = approve ? approve() : Error::success())
    return error;
  for (const Description::Weight &weight : description.weights)
    if (weight.isKept)
      lasting[weight.buffer] = made[weight.buffer];
  hasWeights = true;
  return Error::success();
}

Error Host::readWeight(const Description::Weight &weight, MutableArrayRef<char> room) {
  if (Error error = checkWeights())
    return error;
  if (Error error = gpu->download(*lasting[weight.buffer].buffer, 0, room))
    return error;
  return gpu->finish();
}

Expected<std::vector<Tensor>> Host::call(const Function &function, ArrayRef<Tensor> arguments) {
  if (Error error = checkWeights())
    return error;
  return Call(*this, function).run(arguments);
}

} // namespace pleat::vulkan
