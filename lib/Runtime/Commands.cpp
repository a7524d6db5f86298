#include "Runtime/Commands.h"

#include "ABI/Json.h"
#include "Backend/Backend.h"
#include "Explain/Findings.h"
#include "Runtime/Arguments.h"
#include "Runtime/Bench.h"
#include "Runtime/Emulator.h"
#include "Runtime/Kernel.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Session.h"
#include "Runtime/Supervisor.h"
#include "Runtime/Vulkan/Facts.h"
#include "Runtime/Vulkan/Launcher.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace pleat {
namespace {

/// Of each dynamic dimension of random arguments.
constexpr int64_t kBenchSize = 256;

Error flushProgramOutput() {
  return std::fflush(stdout) == 0 ? Error::success()
                                  : createFileError("standard output", errnoAsErrorCode());
}

/// Writes to standard output after all that the program has printed through C's buffer.
Error printAfterProgram(std::function<void(raw_ostream &)> write) {
  if (Error error = flushProgramOutput())
    return error;
  return writeAll({{"-", std::move(write)}});
}

bool isMemRef(const Operand &operand) { return operand.kind == Operand::Kind::MemRef; }

Error checkOutputCount(const Signature &entry, size_t outputs) {
  size_t results = entry.results.size();
  size_t memrefs = count_if(entry.arguments, isMemRef);
  if (outputs == 0 || outputs == results || outputs == results + memrefs)
    return Error::success();
  return createStringError(formatv(
      "{0}@{1} has {2} result(s){3}, but got {4} --output file(s)", entry.place, entry.name,
      results, memrefs > 0 ? formatv(" and {0} memref argument(s)", memrefs).str() : "", outputs));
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
    if (isMemRef(operand))
      add(array, operand);
  if (Error error = flushProgramOutput())
    return error;
  std::vector<OutputFile> files;
  for (auto [path, array] : zip(paths, arrays))
    files.push_back({path, [array](raw_ostream &os) { writeNpy(*array, os); }});
  return writeAll(files);
}

Error printBenchmark(const Subject &subject, Work work) {
  std::string report;
  raw_string_ostream os(report);
  if (Error error = benchmark(subject, work, os))
    return error;
  return printAfterProgram([&](raw_ostream &out) { out << report; });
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
  Expected<std::vector<Array>> results = session.call(*entry, std::move(*artifact), *arguments);
  return results ? deliver(*arguments, *results, *entry, request.outputs) : results.takeError();
}

Error benchCommand(const Request &request) {
  if (request.device && request.device->timestampBits == 0)
    return createStringError("cannot time code on " + request.device->name() + ": it has no clock");
  if (!request.device && needsEmulator(request.compiler.codegen.target, request.vectorBits))
    return createStringError("cannot time code for " + request.compiler.codegen.target.triple +
                             " on this machine; an emulator's times mean nothing");
  Session session(request);
  Expected<Signature> entry = session.loadEntry();
  if (!entry)
    return entry.takeError();
  Expected<std::vector<Array>> arguments = request.inputs.empty()
                                               ? randomArguments(*entry, kBenchSize)
                                               : readArguments(*entry, request.inputs);
  if (!arguments)
    return arguments.takeError();
  auto isDynamic = [](const Operand &operand) {
    return is_contained(operand.shape, Operand::kDynamic);
  };
  if (request.inputs.empty() && any_of(entry->arguments, isDynamic))
    errs() << "note: each dynamic size is " << kBenchSize << "; give --input files for others\n";
  Work work = countWork(session.compiler.program(), *entry, *arguments);
  Expected<Artifact> artifact = session.compileToRun();
  if (!artifact)
    return artifact.takeError();
  if (request.device) {
    auto launcher = session.launch(*entry, std::move(*artifact), std::move(*arguments));
    if (!launcher)
      return launcher.takeError();
    return printBenchmark({entry->name, [&](int64_t calls) { return (*launcher)->call(calls); },
                           (*launcher)->arguments, (*launcher)->results},
                          work);
  }
  Expected<std::unique_ptr<Kernel>> kernel =
      session.loadKernel(*entry, *artifact, std::move(*arguments));
  if (!kernel)
    return kernel.takeError();
  return printBenchmark({entry->name, [&](int64_t calls) { return timeCalls(**kernel, calls); },
                         (*kernel)->arguments, (*kernel)->results},
                        work);
}

Error explainCommand(const Request &request) {
  std::optional<explain::Recorder> recorder;
  Request explaining = request;
  explaining.format = Format::Mlir;
  explaining.compiler.codegen.onMovement = [&](const MovementReport &report) {
    recorder->add(report);
    if (request.compiler.codegen.onMovement)
      request.compiler.codegen.onMovement(report);
  };
  explaining.compiler.codegen.onSchedule = [&](const ScheduleReport &report) {
    recorder->add(report);
  };
  Session session(explaining);
  if (Error error = session.load())
    return error;
  bool isPage = !request.outputs.empty();
  explain::Source source(session.compiler.program(), session.compiler.source(), isPage);
  recorder.emplace(session.compiler.program(), source);
  if (Error error = session.compile().takeError())
    return error;
  explain::Findings findings = recorder->finish(request.compiler.codegen);
  if (!isPage)
    return writeAll({{"-", [&](raw_ostream &os) { printText(os, findings); }}});
  return writeAll(
      {{request.outputs[0], [&](raw_ostream &os) { printPage(os, findings, source); }}});
}

Error opsCommand(const compute::OpTable &table) {
  return printAfterProgram([&](raw_ostream &out) { compute::printOps(out, table); });
}

Error compileCommand(const Request &request) {
  Session session(request);
  if (Error error = session.load())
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
  if (!request.header.empty())
    files.push_back({request.header, [&](raw_ostream &os) {
                       os << generateHeader(artifact->functions, /*withBareSymbols=*/!isLibrary);
                     }});
  if (!request.signatures.empty())
    files.push_back(
        {request.signatures, [&](raw_ostream &os) { printSignatures(os, artifact->functions); }});
  return writeAll(files);
}

} // namespace pleat
