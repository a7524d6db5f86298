#include "Driver/Compiler.h"

#include "ABI/Json.h"
#include "Backend/Backend.h"
#include "Dispatch/Dispatch.h"
#include "Driver/Parse.h"
#include "Driver/Pipeline.h"
#include "Load/Load.h"
#include "Spirv/Spirv.h"
#include "Support/Places.h"
#include "Support/Steps.h"
#include "Weights/Layout.h"
#include "pleat/Dialect/Compute/Passes.h"
#include "pleat/Driver/Registration.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Transform/Transforms/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

namespace pleat {
namespace {

/// A longer line of source is not quoted in a message.
constexpr size_t kLongestQuote = 400;

/// Every dialect is parsed, so that an op which cannot be compiled is refused by its name.
DialectRegistry allDialects(const CompilerOptions &options) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerDialects(registry);
  compute::registerOpTable(registry, options.ops);
  return registry;
}

/// Prints as compilers do, with the line of source and a caret if the place is in the input.
void print(const Diagnostic &diagnostic, llvm::SourceMgr &sources, StringRef path,
           raw_ostream &os) {
  constexpr llvm::SourceMgr::DiagKind kKinds[] = {
      llvm::SourceMgr::DK_Note, llvm::SourceMgr::DK_Warning, llvm::SourceMgr::DK_Error,
      llvm::SourceMgr::DK_Remark};
  llvm::SourceMgr::DiagKind kind = kKinds[static_cast<int>(diagnostic.getSeverity())];
  FileLineColLoc place = findLine(diagnostic.getLocation());
  llvm::SMDiagnostic message(path, kind, diagnostic.str());
  if (!findLayer(diagnostic.getLocation()).empty()) {
    message = llvm::SMDiagnostic(StringRef(describePlace(diagnostic.getLocation())).drop_back(2),
                                 kind, diagnostic.str());
  } else if (place && place.getLine() > 0) {
    llvm::SMLoc at;
    if (place.getFilename() == path)
      at = sources.FindLocForLineAndColumn(1, place.getLine(), place.getColumn());
    message = sources.GetMessage(at, kind, diagnostic.str());
    if (!at.isValid() || message.getLineContents().size() > kLongestQuote)
      message =
          llvm::SMDiagnostic(StringRef(describePlace(place)).drop_back(2), kind, diagnostic.str());
  }
  message.print(nullptr, os, /*ShowColors=*/false);
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note, sources, path, os);
}

std::string listNames(ArrayRef<func::FuncOp> functions) {
  return llvm::join(
      llvm::map_to_vector(functions, [](func::FuncOp f) { return ("@" + f.getName()).str(); }),
      ", ");
}

} // namespace

char DiagnosedError::ID = 0;

/// Announces and times a phase for as long as it lives.
class Compiler::Phase {
public:
  Phase(Compiler &compiler, StringRef name) : compiler(compiler), name(name) {
    compiler.options.onPhase(name);
  }
  Phase(const Phase &) = delete;
  Phase &operator=(const Phase &) = delete;
  ~Phase() {
    compiler.options.onPhase("");
    compiler.seconds.emplace_back(name,
                                  std::chrono::duration<double>(Clock::now() - start).count());
  }

private:
  using Clock = std::chrono::steady_clock;

  Compiler &compiler;
  StringRef name;
  Clock::time_point start = Clock::now();
};

Compiler::Compiler(CompilerOptions options, raw_ostream &log)
    : options(std::move(options)), log(log),
      context(allDialects(this->options), MLIRContext::Threading::DISABLED) {
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(this->options.verifyEach);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    std::string text;
    llvm::raw_string_ostream os(text);
    print(diagnostic, sources, path, os);
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      errors += text;
    else if (warnings.insert(text).second || !skipsRepeatedWarnings)
      this->log << text;
  });
}

Compiler::~Compiler() = default;

Error Compiler::takeDiagnostics() {
  if (errors.empty())
    return createStringError(path + ": a pass failed without saying why");
  return llvm::make_error<DiagnosedError>(std::exchange(errors, ""));
}

Error Compiler::load(StringRef file) {
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> buffer =
      llvm::MemoryBuffer::getFileOrSTDIN(file);
  return buffer ? load(std::move(*buffer)) : llvm::createFileError(file, buffer.getError());
}

Error Compiler::load(std::unique_ptr<llvm::MemoryBuffer> buffer) {
  Phase phase(*this, "parse");
  path = buffer->getBufferIdentifier();
  module = parseProgram(std::move(buffer), sources, context);
  if (!module)
    return takeDiagnostics();
  if (options.onParsed)
    options.onParsed(*module);
  if (options.applyTransforms) {
    // A script may run any upstream pass by name.
    registerAllPasses();
    compute::registerComputePasses();
    PassManager pm(&context);
    pm.addPass(transform::createInterpreterPass());
    if (failed(pm.run(*module)))
      return takeDiagnostics();
  }
  dropTransformScripts(*module);
  if (module->getBody()->empty())
    return createStringError(path + ": the program is empty");
  return Error::success();
}

Expected<Signature> Compiler::selectEntry(StringRef name) {
  SmallVector<func::FuncOp> defined = llvm::filter_to_vector(
      module->getOps<func::FuncOp>(), [](func::FuncOp function) { return !function.isExternal(); });
  if (defined.empty())
    return createStringError(path + ": the program defines no 'func.func' at its top level");
  SmallVector<func::FuncOp> visible =
      llvm::filter_to_vector(defined, [](func::FuncOp function) { return function.isPublic(); });
  StringRef wanted = name;
  wanted.consume_front("@");
  if (name.empty())
    wanted = visible.size() == 1 ? visible.front().getName() : "main";
  auto *found = llvm::find_if(defined, [&](func::FuncOp f) { return f.getName() == wanted; });
  if (found == defined.end())
    return createStringError(path + ": there is no function @" + wanted +
                             "; choose one with --entry: " + listNames(defined));
  func::FuncOp entry = *found;
  Expected<Signature> signature = Signature::describe(
      entry.getName(), entry.getFunctionType(), entry.getArgAttrsAttr(), entry.getResAttrsAttr());
  if (!signature)
    return createStringError(describePlace(entry.getLoc()) + "cannot call @" + wanted + ": " +
                             llvm::toString(signature.takeError()));
  for (func::FuncOp function : defined) {
    function.setVisibility(function == entry ? SymbolTable::Visibility::Public
                                             : SymbolTable::Visibility::Private);
    function->removeAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName());
  }
  signature->place = describePlace(entry.getLoc());
  return signature;
}

Error Compiler::runStages(function_ref<void(StringRef, ModuleOp)> afterEach, StringRef last) {
  for (const PipelineStage &stage : pipeline()) {
    if (!stage.serves(options.codegen.target))
      continue;
    {
      Phase phase(*this, stage.name);
      PassManager pm(&context);
      pm.enableVerifier(options.verifyEach);
      stage.build(pm, options.codegen);
      if (options.noFloat && stage.name == "load")
        pm.addPass(createNoFloatPass());
      if (failed(pm.run(*module)))
        return takeDiagnostics();
    }
    if (llvm::is_contained(options.printAfter, stage.name))
      log << "// After " << stage.name << "\n" << *module << "\n";
    if (afterEach)
      afterEach(stage.name, *module);
    if (stage.name == last)
      break;
  }
  return Error::success();
}

Expected<Artifact> Compiler::generateCode(Format format, const Version &version) {
  Destination destination = format == Format::Jit             ? Destination::Jit
                            : format == Format::SharedLibrary ? Destination::SharedLibrary
                                                              : Destination::Object;
  std::unique_ptr<NativeModule> native;
  {
    Phase phase(*this, "translate");
    if (Error error = NativeModule::translate(*module, options.codegen.target, destination,
                                              options.sharedLibraries, version)
                          .moveInto(native))
      return errors.empty() ? std::move(error) : joinErrors(takeDiagnostics(), std::move(error));
  }
  {
    Phase phase(*this, "optimize");
    if (Error error = native->optimize(options.codegen.keepsMemory))
      return error;
  }
  Artifact artifact{.functions = native->signatures().vec(), .parameters = native->parameters()};
  if (format == Format::LlvmIr) {
    artifact.bytes = native->text();
    return artifact;
  }
  artifact.hasExternals = llvm::any_of(native->externals(), [](const External &external) {
    return !llvm::is_contained(kAllocators, external.name);
  });
  if (destination != Destination::Object)
    if (Error error =
            findLibraries(options.codegen.target, native->externals(), options.sharedLibraries)
                .moveInto(artifact.libraries))
      return error;
  {
    Phase phase(*this, "emit");
    if (Error error = native->emit(format == Format::Assembly).moveInto(artifact.bytes))
      return error;
  }
  return artifact;
}

Expected<Artifact> Compiler::compileVersions(Format format) {
  auto describe = [](const Artifact &artifact) {
    std::string json;
    llvm::raw_string_ostream os(json);
    printSignatures(os, artifact.functions, artifact.parameters);
    return json;
  };
  OwningOpRef<ModuleOp> source = std::move(module);
  Artifact first;
  std::vector<std::string> objects;
  for (auto [number, target] : llvm::enumerate(options.versions)) {
    module = source->clone();
    options.codegen.target = target;
    skipsRepeatedWarnings = number > 0;
    if (Error error = runStages())
      return error;
    Expected<Artifact> artifact =
        generateCode(format, {options.versions, number, first.parameters});
    if (!artifact)
      return artifact;
    objects.push_back(std::move(artifact->bytes));
    if (number == 0)
      first = std::move(*artifact);
    else if (describe(*artifact) != describe(first))
      return createStringError(path + ": its functions or parameters differ between " +
                               options.versions.front().cpu + " and " + target.cpu +
                               ", so it takes only one --cpu");
  }
  Phase phase(*this, "join");
  if (Error error = joinObjects(objects).moveInto(first.bytes))
    return error;
  return first;
}

Expected<Artifact> Compiler::generateSpirv(Format format) {
  Phase phase(*this, "emit");
  Expected<SpirvBinary> binary = serializeSpirv(*module, /*keepsWhole=*/format != Format::Jit);
  if (!binary)
    return errors.empty() ? binary.takeError() : joinErrors(takeDiagnostics(), binary.takeError());
  Dispatches dispatches = takeDispatches(*module, binary->features, binary->kernels);
  return Artifact{.bytes = std::move(binary->bytes),
                  .parameters = std::move(dispatches.parameters),
                  .description = std::move(dispatches.description),
                  .data = std::move(dispatches.data)};
}

Expected<Artifact> Compiler::compile(Format format) {
  Expected<Artifact> artifact =
      options.versions.empty() ? compileUnlinked(format) : compileVersions(format);
  if (!artifact || format != Format::SharedLibrary)
    return artifact;
  Phase phase(*this, "link");
  if (Error error = linkSharedLibrary(options.codegen.target, artifact->bytes, artifact->libraries,
                                      artifact->hasExternals)
                        .moveInto(artifact->bytes))
    return error;
  return artifact;
}

Expected<Artifact> Compiler::compileUnlinked(Format format) {
  if (Error error = runStages())
    return error;
  if (format != Format::Mlir)
    return options.codegen.target.device ? generateSpirv(format) : generateCode(format, {});
  Artifact artifact{.bytes = spell(*module) + "\n"};
  for (Operation &op : module->getOps())
    if (op.hasAttr(kEntryTag))
      artifact.functions.push_back(Signature::ofEntry(&op));
  if (weights::hasWeights(*module))
    artifact.parameters = weights::Layout(*module).listParameters();
  return artifact;
}

void Compiler::printTimes(raw_ostream &os) const {
  double total = 0;
  for (const auto &phase : seconds)
    total += phase.second;
  for (const auto &[name, time] : seconds)
    os << llvm::formatv("{0,-10} {1,9:F1} ms {2,5:P0}\n", name, 1e3 * time, time / total);
  os << llvm::formatv("{0,-10} {1,9:F1} ms\n", "total", 1e3 * total);
}

} // namespace pleat
