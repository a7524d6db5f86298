#include "Runtime/Vulkan/Launcher.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

constexpr int64_t kTooManyElements = int64_t{1} << 31;

StringRef textOf(const json::Object &object, StringRef key) { return *object.getString(key); }

auto objectsOf(const json::Object &object, StringRef key) {
  return map_range(*object.getArray(key),
                   [](const json::Value &value) -> const auto & { return *value.getAsObject(); });
}

int64_t compute(StringRef name, int64_t left, int64_t right) {
  auto l = static_cast<uint64_t>(left), r = static_cast<uint64_t>(right);
  // These two divisors could trap.
  int64_t divisor = right == 0 || right == -1 ? 1 : right;
  return static_cast<int64_t>(StringSwitch<uint64_t>(name)
                                  .Case("add", l + r)
                                  .Case("sub", l - r)
                                  .Case("mul", l * r)
                                  .Case("div", right == -1 ? -l : left / divisor)
                                  .Case("rem", left % divisor)
                                  .Case("udiv", l / std::max<uint64_t>(r, 1))
                                  .Case("urem", l % std::max<uint64_t>(r, 1))
                                  .Case("min", std::min(left, right))
                                  .Case("max", std::max(left, right))
                                  .Case("umin", std::min(l, r))
                                  .Case("umax", std::max(l, r))
                                  .Case("and", l & r)
                                  .Case("or", l | r)
                                  .Case("xor", l ^ r)
                                  .Case("shl", l << (r % 64))
                                  .Case("shr", left >> (r % 64))
                                  .Case("ushr", l >> (r % 64))
                                  .Case("eq", l == r)
                                  .Case("lt", left < right)
                                  .Case("ult", l < r));
}

Error checkRange(const Buffer &buffer, int64_t offset, int64_t bytes) {
  if (offset >= 0 && bytes >= 0 && offset <= buffer.bytes && bytes <= buffer.bytes - offset)
    return Error::success();
  return createStringError(formatv("an access of {0} bytes at {1} lies outside a buffer of {2}",
                                   bytes, offset, buffer.bytes));
}

Error withPlace(const Twine &place, Error error) {
  return error ? createStringError(place + toString(std::move(error))) : Error::success();
}

} // namespace

Expected<std::unique_ptr<Launcher>> Launcher::load(const PhysicalDevice &device, Artifact artifact,
                                                   const Signature &signature,
                                                   std::vector<Array> arguments) {
  std::unique_ptr<Launcher> launcher(new Launcher());
  launcher->artifact = std::move(artifact);
  launcher->signature = signature;
  launcher->arguments = std::move(arguments);
  if (Error error = launcher->open(device))
    return withPlace(signature.place, std::move(error));
  return launcher;
}

Error Launcher::open(const PhysicalDevice &device) {
  description = std::move(*cantFail(json::parse(artifact.description)).getAsObject());
  function = description.getArray("functions")->front().getAsObject();
  SmallVector<StringRef> features;
  for (const json::Value &feature : *description.getArray("features"))
    features.push_back(*feature.getAsString());
  if (Error error = Gpu::open(device, features).moveInto(gpu))
    return error;
  for (const Object &kernel : objectsOf(description, "kernels"))
    kernels[textOf(kernel, "name")] = {&kernel};
  for (const Object &global : objectsOf(description, "globals"))
    if (Error error = uploadGlobal(global))
      return error;
  for (auto [number, argument, array] : enumerate(objectsOf(*function, "arguments"), arguments))
    if (Error error = uploadArgument(argument, array))
      return withPlace(formatv("argument {0} of @{1}: ", number, signature.name), std::move(error));
  return gpu->finish();
}

Error Launcher::uploadGlobal(const Object &global) {
  int64_t bytes = evaluate(global, "bytes");
  if (Error error = gpu->allocate(bytes).moveInto(buffers[textOf(global, "buffer")]))
    return error;
  ArrayRef<char> contents(artifact.data.data() + evaluate(global, "dataOffset"),
                          evaluate(global, "dataBytes"));
  std::vector<char> repeated;
  if (!contents.empty() && std::ssize(contents) < bytes) {
    while (std::ssize(repeated) < bytes)
      append_range(repeated, contents);
    contents = ArrayRef(repeated).take_front(bytes);
  } else if (!*global.getBoolean("writable") && !contents.empty()) {
    originals[textOf(global, "buffer")] = contents;
  }
  return gpu->upload(bufferOf(global), 0, contents);
}

Error Launcher::uploadArgument(const Object &argument, const Array &array) {
  int64_t stride = 1;
  const json::Array *strides = argument.getArray("strides");
  for (size_t dim = array.shape().size(); dim-- > 0; stride *= array.shape()[dim]) {
    if (std::optional<StringRef> name = (*argument.getArray("shape"))[dim].getAsString())
      variables[*name] = array.shape()[dim];
    if (!strides)
      continue;
    if (std::optional<StringRef> name = (*strides)[dim].getAsString())
      variables[*name] = stride;
    else if (array.size() > 0 && array.shape()[dim] > 1 && evaluate((*strides)[dim]) != stride)
      return createStringError("it has other strides than " + textOf(argument, "type"));
  }
  if (Error error = allocate(textOf(argument, "buffer"), array.size(), array.element().bytes))
    return error;
  if (!*argument.getBoolean("writable"))
    originals[textOf(argument, "buffer")] = array.bytes();
  return gpu->upload(bufferOf(argument), 0, array.bytes());
}

Expected<double> Launcher::call(int64_t times) {
  gpu->busySeconds = 0;
  for (int64_t done = 0; done < times; ++done) {
    for (const Object &result : objectsOf(*function, "results"))
      buffers.erase(textOf(result, "buffer"));
    for (auto [argument, array, operand] :
         zip_equal(objectsOf(*function, "arguments"), arguments, signature.arguments))
      if (operand.isUpdated)
        if (Error error = gpu->upload(bufferOf(argument), 0, array.bytes()))
          return error;
    if (Error error = runAll(*function->getArray("steps")))
      return error;
  }
  if (Error error = gpu->finish())
    return withPlace(signature.place, std::move(error));
  return gpu->busySeconds;
}

Error Launcher::download() {
  results.clear();
  for (auto [result, operand] : zip_equal(objectsOf(*function, "results"), signature.results)) {
    SmallVector<int64_t> shape;
    for (const json::Value &size : *result.getArray("shape"))
      shape.push_back(evaluate(size));
    Expected<Array> array = Array::allocate(operand.element, shape);
    if (!array)
      return withPlace(signature.place, array.takeError());
    if (Error error = gpu->download(bufferOf(result), 0, array->bytes()))
      return withPlace(signature.place, std::move(error));
    results.push_back(std::move(*array));
  }
  for (auto [argument, array] : zip_equal(objectsOf(*function, "arguments"), arguments))
    if (*argument.getBoolean("writable"))
      if (Error error = gpu->download(bufferOf(argument), 0, array.bytes()))
        return withPlace(signature.place, std::move(error));
  return Error::success();
}

Error Launcher::runAll(const json::Array &steps) {
  for (const json::Value &value : steps) {
    const Object &step = *value.getAsObject();
    // Steps without a place have nested ones, or whole messages.
    if (Error error = run(step))
      return withPlace(step.getString("place").value_or(""), std::move(error));
  }
  return Error::success();
}

Error Launcher::run(const Object &step) {
  StringRef op = textOf(step, "op");
  if (op == "set") {
    int64_t value = evaluate(step, "value");
    variables[textOf(step, "variable")] = value;
  } else if (op == "alias") {
    std::shared_ptr<Buffer> source = buffers.at(textOf(step, "source"));
    buffers[textOf(step, "buffer")] = std::move(source);
  } else if (op == "release") {
    buffers.erase(textOf(step, "buffer"));
  } else if (op == "allocate") {
    return allocate(textOf(step, "buffer"), evaluate(step, "count"),
                    evaluate(step, "elementBytes"));
  } else if (op == "dispatch") {
    return dispatch(step);
  } else if (op == "copy") {
    return copy(step);
  } else if (op == "write") {
    auto word = static_cast<int32_t>(evaluate(step, "value"));
    return gpu->upload(bufferOf(step), evaluate(step, "offset"),
                       {reinterpret_cast<const char *>(&word), sizeof word});
  } else if (op == "read") {
    return read(textOf(step, "buffer"), evaluate(step, "offset"), evaluate(step, "bytes"))
        .moveInto(variables[textOf(step, "variable")]);
  } else if (op == "if") {
    return runAll(*step.getArray(evaluate(step, "condition") != 0 ? "then" : "else"));
  } else if (op == "while") {
    return repeat(step);
  } else if (op == "check") {
    if (evaluate(step, "condition") == 0)
      return createStringError(textOf(step, "message"));
  } else {
    assert(op == "report");
    Expected<int64_t> failure = read(textOf(step, "buffer"), 0, 4);
    if (!failure)
      return withPlace(signature.place, failure.takeError());
    if (*failure != 0)
      return createStringError(*(*description.getArray("failures"))[*failure - 1].getAsString());
  }
  return Error::success();
}

Error Launcher::repeat(const Object &step) {
  while (true) {
    if (Error error = runAll(*step.getArray("before")))
      return error;
    if (evaluate(step, "condition") == 0)
      return Error::success();
    if (Error error = runAll(*step.getArray("steps")))
      return error;
  }
}

Error Launcher::allocate(StringRef name, int64_t count, int64_t elementBytes) {
  if (count < 0 || count >= kTooManyElements)
    return createStringError("cannot allocate a buffer of a negative size, or of 2^31 elements or "
                             "more, on a device");
  if (int64_t most = gpu->physical.facts.maxBufferBytes; count * elementBytes > most)
    return createStringError(
        formatv("a buffer of {0} bytes is past the device's maxStorageBufferRange of {1}",
                count * elementBytes, most));
  return gpu->allocate(count * elementBytes).moveInto(buffers[name]);
}

Error Launcher::dispatch(const Object &step) {
  std::array<uint32_t, 3> workgroups{};
  SmallVector<int64_t, 3> counts;
  for (const json::Value &count : *step.getArray("workgroups"))
    counts.push_back(evaluate(count));
  if (any_of(counts, [](int64_t count) { return count <= 0; }))
    return Error::success();
  for (auto [taken, count, most] :
       zip_equal(workgroups, counts, gpu->physical.facts.maxWorkgroups)) {
    if (count > most)
      return createStringError(formatv(
          "{0} workgroups are past the device's maxComputeWorkGroupCount of {1}", count, most));
    taken = count;
  }
  SmallVector<int32_t> words;
  for (const json::Value &expression : *step.getArray("pushConstants")) {
    int64_t word = evaluate(expression);
    if (!isInt<32>(word))
      return createStringError(
          formatv("the index {0} does not fit the 32 bits that it has on a device", word));
    words.push_back(static_cast<int32_t>(word));
  }
  std::string entry = textOf(step, "kernel").str();
  Kernel &kernel = kernels.find(entry)->second;
  SmallVector<Use> uses;
  for (auto [name, access] :
       zip_equal(*step.getArray("buffers"), *kernel.described->getArray("bindings")))
    uses.push_back({buffers.at(*name.getAsString()).get(), access != "read"});
  if (!kernel.pipeline)
    if (Error error = gpu->makePipeline(artifact.kernels.at(entry), entry, uses.size(),
                                        evaluate(*kernel.described, "pushConstantBytes"))
                          .moveInto(kernel.pipeline))
      return error;
  return gpu->dispatch(*kernel.pipeline, uses, words, workgroups);
}

Error Launcher::copy(const Object &step) {
  Buffer &from = bufferOf(step, "source"), &to = bufferOf(step);
  int64_t fromOffset = evaluate(step, "sourceOffset"), toOffset = evaluate(step, "offset");
  int64_t bytes = evaluate(step, "bytes");
  if (bytes == 0 || (&from == &to && fromOffset == toOffset))
    return Error::success();
  if (Error error = checkRange(from, fromOffset, bytes))
    return error;
  if (Error error = checkRange(to, toOffset, bytes))
    return error;
  if (&from == &to && std::abs(fromOffset - toOffset) < bytes)
    return createStringError("the source and the target of a copy overlap");
  return gpu->copy(from, fromOffset, to, toOffset, bytes);
}

Expected<int64_t> Launcher::read(StringRef name, int64_t offset, int64_t bytes) {
  Buffer &buffer = *buffers.at(name);
  if (Error error = checkRange(buffer, offset, bytes))
    return error;
  int64_t value = 0;
  MutableArrayRef<char> low(reinterpret_cast<char *>(&value), bytes);
  if (auto original = originals.find(name); original != originals.end())
    llvm::copy(original->second.slice(offset, bytes), low.data());
  else if (Error error = gpu->download(buffer, offset, low))
    return error;
  return value;
}

int64_t Launcher::evaluate(const json::Value &expression) const {
  if (std::optional<StringRef> name = expression.getAsString())
    return variables.at(*name);
  const json::Array *parts = expression.getAsArray();
  if (!parts)
    return *expression.getAsInteger();
  StringRef name = *parts->front().getAsString();
  if (name == "bytes")
    return buffers.at(*parts->back().getAsString())->bytes;
  if (name == "select")
    return evaluate((*parts)[evaluate((*parts)[1]) != 0 ? 2 : 3]);
  return compute(name, evaluate((*parts)[1]), evaluate((*parts)[2]));
}

int64_t Launcher::evaluate(const Object &step, StringRef key) const {
  return evaluate(*step.get(key));
}

Buffer &Launcher::bufferOf(const Object &step, StringRef key) const {
  return *buffers.at(textOf(step, key));
}

} // namespace pleat::vulkan
