#include "Runtime/Session.h"

#include "Runtime/DeviceKernel.h"
#include "Runtime/Emulator.h"
#include "Runtime/Kernel.h"
#include "Runtime/Progress.h"
#include "Runtime/Supervisor.h"
#include "Runtime/Vulkan/Devices.h"

using namespace llvm;

namespace pleat {

static CompilerOptions withPhaseReports(const Request &request) {
  CompilerOptions options = request.compiler;
  options.onPhase = [file = request.file,
                     progress = Progress(request.file, request.compiler.codegen.target)](
                        StringRef phase) mutable {
    progress.show(phase);
    if (!phase.empty())
      onCrashSay(file + ": the compiler crashed in its '" + phase + "' phase", "");
  };
  return options;
}

Session::Session(const Request &request)
    : request(request), compiler(withPhaseReports(request), errs()), weights(request.drawsWeights) {
}

static Error loadProgram(Compiler &compiler, const Request &request) {
  if (request.imported.empty())
    return compiler.load(request.file);
  ErrorOr<std::unique_ptr<MemoryBuffer>> text = MemoryBuffer::getFile(request.imported);
  return text ? compiler.load(MemoryBuffer::getMemBufferCopy((*text)->getBuffer(), request.file))
              : createFileError(request.file, text.getError());
}

Error Session::load() {
  if (Error error = loadProgram(compiler, request))
    return error;
  return request.weights.empty() ? Error::success() : weights.open(request.weights);
}

Expected<Signature> Session::loadEntry() {
  if (Error error = load())
    return error;
  return compiler.selectEntry(request.entry);
}

Expected<Artifact> Session::compile() {
  Expected<Artifact> artifact = compiler.compile(request.format);
  if (request.timing)
    compiler.printTimes(errs());
  return artifact;
}

Expected<Artifact> Session::compileToRun() {
  const Target &target = request.compiler.codegen.target;
  if (!request.device && !needsEmulator(target, request.vectorBits))
    if (Error error = checkRunsHere(target))
      return error;
  return compile();
}

Expected<std::unique_ptr<Callee>> Session::loadKernel(const Signature &entry,
                                                      const Artifact &artifact,
                                                      std::vector<Array> arguments) const {
  if (request.device) {
    onCrashSay(
        entry.place + "the driver of " + request.device->name() + " crashed on @" + entry.name, "");
    return loadOnDevice(*request.device, artifact, std::move(arguments), entry, weights);
  }
  onCrashSay(entry.place + "@" + entry.name + " crashed as it ran",
             request.compiler.codegen.checkBounds
                 ? ""
                 : "; --check-bounds=false turned off the checks that may find the cause");
  return Kernel::load(artifact, std::move(arguments), &weights);
}

Expected<std::vector<Array>> Session::call(const Signature &entry, const Artifact &artifact,
                                           std::vector<Array> &arguments) const {
  if (const Target &target = request.compiler.codegen.target;
      !request.device && needsEmulator(target, request.vectorBits))
    return emulate(target, request.vectorBits, artifact, arguments, weights);
  Expected<std::unique_ptr<Callee>> kernel = loadKernel(entry, artifact, std::move(arguments));
  if (!kernel)
    return kernel.takeError();
  if (Error error = (*kernel)->call())
    return error;
  arguments = std::move((*kernel)->arguments);
  return std::move((*kernel)->results);
}

} // namespace pleat
