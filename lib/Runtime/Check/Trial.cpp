#include "Runtime/Check/Trial.h"

#include "Runtime/Emulator.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Supervisor.h"
#include "Support/Programs.h"

using namespace mlir;

namespace pleat::check {
namespace {

/// What Vulkan allows a division, and so adds to the functions that divide.
constexpr double kDeviceDivisionUlps = 2.5;
constexpr int kBitsOfVscale = 128;

reference::Options describeMachine(const Request &request) {
  const CodegenOptions &codegen = request.compiler.codegen;
  const Target &target = codegen.target;
  reference::Options options{.strictFP = codegen.strictFP};
  options.vscale = target.scalableBits
                       ? request.vectorBits.value_or(kDefaultVectorBits) / target.scalableBits
                       : std::max(target.vectorBits / kBitsOfVscale, 1);
  if (codegen.preciseMath)
    options.mathUlps = 1;
  if (target.device) {
    options.divisionUlps = kDeviceDivisionUlps;
    options.mathUlps += 2 * kDeviceDivisionUlps;
  }
  return options;
}

/// What `job`, and any process that it starts, writes to standard output.
llvm::Expected<std::string> captureOutput(function_ref<void()> job) {
  ScratchFile file;
  if (llvm::Error error = file.create("txt"))
    return error;
  if (llvm::Expected<OutputDiversion> diversion = OutputDiversion::to(file.path().str()))
    job();
  else
    return diversion.takeError();
  return file.read();
}

} // namespace

reference::Data dataOf(const Array &array) {
  return {SmallVector<int64_t>(array.shape()), {array.bytes().data(), array.bytes().size()}};
}

Trial::Trial(Session &session, const Signature &entry, std::vector<Array> arguments)
    : session(session), entry(entry), options(describeMachine(session.request)),
      arguments(std::move(arguments)) {}

Operation *Trial::findEntry(ModuleOp program) const { return program.lookupSymbol(entry.name); }

std::vector<reference::Data> Trial::inputs() const {
  std::vector<reference::Data> data;
  llvm::transform(arguments, std::back_inserter(data), dataOf);
  return data;
}

reference::Outcome Trial::interpret(ModuleOp program, int64_t maxSteps) const {
  onCrashSay(entry.place + "the interpreter crashed on @" + entry.name, "");
  reference::Options limited = options;
  limited.maxSteps = maxSteps;
  // The interpreter sees parameters as values, and the compiler must not.
  WeightSource::Replaced replaced = llvm::cantFail(session.weights.embed(program));
  reference::Outcome outcome = reference::interpret(findEntry(program), inputs(), limited);
  WeightSource::restore(replaced);
  return outcome;
}

llvm::Expected<Run> Trial::run(ModuleOp program) {
  session.compiler.restart(program.clone());
  llvm::Expected<Signature> signature = session.compiler.selectEntry(entry.name);
  if (!signature)
    return signature.takeError();
  llvm::Expected<Artifact> artifact = session.compileToRun();
  if (!artifact)
    return artifact.takeError();
  std::vector<Array> copies;
  if (llvm::Error error = copyArrays(arguments).moveInto(copies))
    return error;

  Run run;
  auto call = [&] {
    if (llvm::Error error = session.call(*signature, *artifact, copies).moveInto(run.outputs))
      run.failure = llvm::toString(std::move(error));
  };
  if (llvm::Error error = captureOutput(call).moveInto(run.printed))
    return error;
  for (auto [argument, operand] : llvm::zip(copies, signature->arguments))
    if (operand.isWritten())
      run.outputs.push_back(std::move(argument));
  return run;
}

std::optional<reference::Finding> findDifference(const Signature &entry,
                                                 const reference::Outcome &expected,
                                                 ArrayRef<reference::Data> outputs,
                                                 StringRef printed) {
  if (std::optional<reference::Finding> difference = findDifference(expected.printed, printed))
    return difference;
  std::vector<std::string> names;
  for (size_t number : llvm::seq(entry.results.size()))
    names.push_back("gives result " + std::to_string(number));
  for (auto [number, operand] : llvm::enumerate(entry.arguments))
    if (operand.isWritten())
      names.push_back("leaves " + entry.describeArgument(number));
  for (auto [name, wanted, given] : llvm::zip_equal(names, expected.outputs, outputs))
    if (std::optional<std::string> difference = findDifference(wanted, given))
      return reference::Finding{nullptr, name + " that " + *difference};
  return std::nullopt;
}

} // namespace pleat::check
