#include "Runtime/Commands.h"

#include "ABI/Header.h"
#include "ABI/Json.h"
#include "Backend/Backend.h"
#include "Runtime/Arguments.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Session.h"
#include "Runtime/Supervisor.h"
#include "Runtime/Vulkan/Devices.h"
#include "Runtime/Vulkan/Facts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

Error checkOutputCount(const Signature &entry, size_t outputs) {
  size_t results = entry.results.size();
  size_t written = count_if(entry.arguments, std::mem_fn(&Operand::isWritten));
  if (outputs == 0 || outputs == results || outputs == results + written)
    return Error::success();
  return createStringError(formatv(
      "{0}@{1} has {2} result(s){3}, but got {4} --output file(s)", entry.place, entry.name,
      results, written > 0 ? formatv(" and updates {0} argument(s)", written).str() : "", outputs));
}

Error deliver(std::vector<Array> &arguments, std::vector<Array> &results, const Signature &entry,
              ArrayRef<std::string> paths) {
  SmallVector<const Array *> arrays;
  auto add = [&](Array &array, const Operand &operand) {
    array.extendFrom(operand.valueBits);
    arrays.push_back(&array);
  };
  for (auto [array, operand] : zip_equal(results, entry.results))
    add(array, operand);
  auto print = [&](raw_ostream &os) {
    for (auto [array, operand] : zip_equal(arrays, entry.results))
      array->print(os, operand.kind == Operand::Kind::Scalar);
  };
  // mlir-runner writes a lone scalar ahead of what is still in C's buffer, and output that was
  // recorded from it has that order.
  if (paths.empty() && arrays.size() == 1 && entry.results.front().kind == Operand::Kind::Scalar) {
    Error error = writeAll({{"-", print}});
    return error ? std::move(error) : flushProgramOutput();
  }
  if (paths.empty())
    return printAfterProgram(print);
  for (auto [array, operand] : zip_equal(arguments, entry.arguments))
    if (operand.isWritten())
      add(array, operand);
  if (Error error = flushProgramOutput())
    return error;
  std::vector<OutputFile> files;
  for (auto [path, array] : zip(paths, arrays))
    files.push_back({path, [array](raw_ostream &os) { writeNpy(*array, os); }});
  return writeAll(files);
}

/// Every model's function is `main`, so two in one executable need names of their own.
Error addPrefix(mlir::ModuleOp program, StringRef prefix) {
  mlir::SymbolTable symbols(program);
  for (auto function : program.getOps<mlir::func::FuncOp>()) {
    if (prefix.empty() || function.isExternal() || !function.isPublic())
      continue;
    std::string name = (prefix + function.getName()).str();
    if (symbols.lookup(name) || failed(symbols.rename(function, name)))
      return createStringError("--prefix cannot name a function @" + name + ", which is taken");
  }
  return Error::success();
}

} // namespace

Error useDevice(Request &request, StringRef choice, ArrayRef<std::string> limits) {
  onCrashSay("a Vulkan driver crashed as it was loaded", "");
  Expected<vulkan::PhysicalDevice> device = vulkan::chooseDevice(choice);
  if (!device)
    return device.takeError();
  if (Error error = vulkan::applyLimits(device->facts, limits, /*mayRaise=*/false))
    return error;
  request.compiler.codegen.target.device = std::make_shared<Device>(device->facts);
  request.device = std::make_shared<vulkan::PhysicalDevice>(std::move(*device));
  return Error::success();
}

Error devicesCommand(StringRef choice) {
  onCrashSay("a Vulkan driver crashed as it was loaded", "");
  if (!choice.empty()) {
    Expected<vulkan::PhysicalDevice> device = vulkan::chooseDevice(choice);
    if (!device)
      return device.takeError();
    return printAfterProgram([&](raw_ostream &out) {
      out << device->describe() << "\n";
      vulkan::printFacts(device->facts, out);
    });
  }
  Expected<std::vector<vulkan::PhysicalDevice>> devices = vulkan::listDevices();
  if (!devices)
    return devices.takeError();
  return printAfterProgram([&](raw_ostream &out) {
    for (auto [number, device] : enumerate(*devices))
      out << number << ": " << device.describe() << "\n";
  });
}

Error runCommand(const Request &request) {
  Session session(request);
  Expected<Signature> entry = session.loadEntry();
  if (!entry)
    return entry.takeError();
  if (Error error = checkOutputCount(*entry, request.outputs.size()))
    return error;
  Expected<std::vector<Array>> arguments = readArguments(*entry, request.inputs);
  if (!arguments)
    return arguments.takeError();
  Expected<Artifact> artifact = session.compileToRun();
  if (!artifact)
    return artifact.takeError();
  Expected<std::vector<Array>> results = session.call(*entry, *artifact, *arguments);
  return results ? deliver(*arguments, *results, *entry, request.outputs) : results.takeError();
}

Error opsCommand(const compute::OpTable &table) {
  return printAfterProgram([&](raw_ostream &out) { compute::printOps(out, table); });
}

Error compileCommand(const Request &request) {
  Session session(request);
  if (Error error = session.load())
    return error;
  if (Error error = addPrefix(session.compiler.program(), request.prefix))
    return error;
  Expected<Artifact> artifact = session.compile();
  if (!artifact)
    return artifact.takeError();
  bool isLibrary = request.format == Format::SharedLibrary;
  std::vector<OutputFile> files{
      {request.outputs.front(), [&](raw_ostream &os) { os << artifact->bytes; }, isLibrary}};
  if (request.format == Format::Spirv)
    files.push_back({request.outputs.front() + kDescriptionSuffix,
                     [&](raw_ostream &os) { os << artifact->description; }});
  if (!artifact->data.empty())
    files.push_back(
        {request.outputs.front() + kDataSuffix, [&](raw_ostream &os) { os << artifact->data; }});
  if (artifact->parameters && (!artifact->functions.empty() || request.format == Format::Spirv) &&
      !request.weights.empty() && request.format != Format::Mlir) {
    if (Error error = session.weights.check(artifact->parameters->list))
      return error;
    onCrashSay(request.file + ": the preparation of its weights crashed", "");
    files.push_back({.path = request.outputs.front() + kWeightsSuffix, .fill = [&](int file) {
                       // Each CPU's code prepares the parameters in its own way.
                       if (!request.compiler.versions.empty())
                         return session.weights.writeUnprepared(*artifact->parameters, file);
                       return session.weights.writeFile(*artifact, request.format,
                                                        request.compiler.codegen.target, file);
                     }});
  }
  if (!request.header.empty())
    files.push_back({request.header, [&](raw_ostream &os) {
                       os << generateHeader(artifact->functions, artifact->parameters,
                                            /*withBareSymbols=*/!isLibrary);
                     }});
  if (!request.signatures.empty())
    files.push_back({request.signatures, [&](raw_ostream &os) {
                       printSignatures(
                           os, artifact->functions, artifact->parameters,
                           map_to_vector(request.compiler.versions, std::mem_fn(&Target::cpu)));
                     }});
  return writeAll(files);
}

} // namespace pleat
