#include "Runtime/Kernel.h"

#include "Backend/Backend.h"
#include "Runtime/Probes.h"
#include "Runtime/WeightSource.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void *__emutls_get_address(void *control);

using namespace llvm;

namespace pleat {
namespace {

/// States are compared and put back in blocks of this size.
constexpr size_t kBlockBytes = 256;

/// A CPU's other features serve the system, or are reached only through intrinsics.
bool isUsedByCompiledCode(StringRef feature) {
  return feature.starts_with("avx") || feature.starts_with("sse") || feature.starts_with("fma") ||
         feature.starts_with("bmi") || is_contained({"f16c", "gfni", "xop", "tbm"}, feature);
}

template <typename Function>
Error lookUp(orc::LLJIT &jit, StringRef name, Function *&function) {
  Expected<orc::ExecutorAddr> address = jit.lookup(name);
  if (!address)
    return address.takeError();
  function = address->toPtr<Function *>();
  return Error::success();
}

/// The JIT runs no constructors or destructors, so those of the support routines go by name.
void callIfDefined(orc::LLJIT &jit, StringRef name) {
  if (std::optional<orc::ExecutorAddr> address = expectedToOptional(jit.lookup(name)))
    address->toPtr<void (*)()>()();
}

} // namespace

Error checkRunsHere(const Target &target) {
  // The host's own description lists its features; only a named CPU can have others.
  if (!target.features.empty())
    return Error::success();
  SmallVector<StringRef> needed;
  X86::getFeaturesForCPU(target.cpu, needed);
  StringMap<bool> host = sys::getHostCPUFeatures();
  for (StringRef feature : needed)
    if (isUsedByCompiledCode(feature) && host.contains(feature) && !host.lookup(feature))
      return createStringError("cannot run code for " + target.cpu + ": this CPU lacks " + feature);
  return Error::success();
}

Kernel::Kernel() = default;

Kernel::~Kernel() {
  if (!function)
    return;
  callIfDefined(*jit, "__pleat_close_weights");
  callIfDefined(*jit, "__pleat_close_pool");
}

Expected<std::unique_ptr<Kernel>>
Kernel::load(const Artifact &artifact, std::vector<Array> arguments, const WeightSource *weights) {
  std::unique_ptr<Kernel> kernel(new Kernel());
  kernel->arguments = std::move(arguments);
  for (Array &argument : kernel->arguments)
    kernel->argumentViews.push_back(argument.view());
  if (Error error = kernel->link(artifact))
    return error;
  if (artifact.parameters) {
    PrepareWeights *prepare = nullptr;
    if (Error error = lookUp(*kernel->jit, artifact.functions.front().symbol("_prepare"), prepare))
      return error;
    if (Error error = weights->feed(*artifact.parameters, prepare, kernel->error))
      return error;
  }
  if (Error error = kernel->allocateResults(artifact.functions.front()))
    return error;
  return kernel;
}

Error Kernel::link(const Artifact &artifact) {
  if (Error failure =
          orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create().moveInto(jit))
    return failure;
  // The libraries of this process come last: libc and libm.
  // Each library also leads to libc's allocator, which the process may have replaced.
  auto isNoAllocator = [](const orc::SymbolStringPtr &name) {
    return !is_contained(kAllocators, *name);
  };
  for (const std::string &library : artifact.libraries) {
    auto symbols = orc::DynamicLibrarySearchGenerator::Load(library.c_str(), '\0', isNoAllocator);
    if (!symbols)
      return symbols.takeError();
    jit->getMainJITDylib().addGenerator(std::move(*symbols));
  }
  auto builtins = orc::StaticLibraryDefinitionGenerator::Create(
      jit->getObjLinkingLayer(), MemoryBuffer::getMemBufferCopy(builtinsArchive()));
  if (!builtins)
    return builtins.takeError();
  jit->getMainJITDylib().addGenerator(std::move(*builtins));
  orc::SymbolMap ours;
  // A copy for each kernel would use up the process's keys for thread-local data.
  ours[jit->mangleAndIntern("__emutls_get_address")] =
      orc::ExecutorSymbolDef::fromPtr(&__emutls_get_address);
  ours[jit->mangleAndIntern(kEnterGroup)] = orc::ExecutorSymbolDef::fromPtr(&Probes::enter);
  ours[jit->mangleAndIntern(kLeaveGroup)] = orc::ExecutorSymbolDef::fromPtr(&Probes::leave);
  if (Error failure = jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(ours))))
    return failure;
  if (Error failure = jit->addObjectFile(MemoryBuffer::getMemBufferCopy(artifact.bytes)))
    return failure;
  const Signature &signature = artifact.functions.front();
  if (Error failure = lookUp(*jit, signature.symbol(), function))
    return failure;
  callIfDefined(*jit, "__pleat_open_imports");
  return joinErrors(lookUp(*jit, signature.symbol("_shapes"), shapes),
                    lookUp(*jit, signature.symbol("_error"), error));
}

Error Kernel::allocateResults(const Signature &signature) {
  resultTypes = signature.results;
  for (Operand &operand : resultTypes)
    resultViews.push_back({.device = {kDLCPU, 0}, .shape = operand.shape.data()});
  if (signature.sizing != Sizing::Early)
    return lookUp(*jit, signature.symbol("_allocating"), allocating);
  if (Error failure = check(shapes(argumentViews.data(), resultViews.data())))
    return failure;
  for (auto [operand, view] : zip_equal(resultTypes, resultViews)) {
    Expected<Array> result = Array::allocate(operand.element, operand.shape);
    if (!result)
      return createStringError(signature.place + toString(result.takeError()));
    view = results.emplace_back(std::move(*result)).view();
  }
  return Error::success();
}

Error Kernel::call() {
  hasRun = true;
  return allocating ? callAllocating() : check(function(argumentViews.data(), resultViews.data()));
}

Error Kernel::callAllocating() {
  results.clear();
  if (Error failure = check(allocating(argumentViews.data(), resultViews.data())))
    return failure;
  for (auto [operand, view] : zip_equal(resultTypes, resultViews))
    results.push_back(Array::adopt(operand.element, view));
  return Error::success();
}

Error Kernel::rememberStates(const Signature &signature) {
  for (auto [number, operand] : enumerate(signature.arguments)) {
    if (!operand.isUpdated)
      continue;
    Expected<std::vector<Array>> copies = copyArrays(arguments[number]);
    if (!copies)
      return copies.takeError();
    snapshots.push_back({number, std::move(copies->front())});
  }
  return Error::success();
}

void Kernel::rewind() {
  if (!std::exchange(hasRun, false))
    return;
  // Each call starts alike and so changes the same bytes, which of a large cache are few.
  for (auto &[number, original, changed] : snapshots) {
    MutableArrayRef<char> now = arguments[number].bytes();
    auto blockAt = [&](size_t at) { return original.bytes().slice(at).take_front(kBlockBytes); };
    if (!changed) {
      changed.emplace();
      for (size_t at = 0; at < now.size(); at += kBlockBytes)
        if (!now.slice(at).take_front(kBlockBytes).equals(blockAt(at)))
          changed->push_back(at);
    }
    for (size_t at : *changed)
      copy(blockAt(at), &now[at]);
  }
}

Expected<double> Kernel::time(int64_t calls) {
  // A state that drifted would make each call another one, or a cache run full.
  int64_t batch = snapshots.empty() ? calls : 1;
  std::chrono::duration<double> taken{};
  for (int64_t done = 0; done < calls; done += batch) {
    rewind();
    auto start = std::chrono::steady_clock::now();
    for (int64_t made = 0; made < batch; ++made)
      if (Error error = call())
        return error;
    taken += std::chrono::steady_clock::now() - start;
  }
  return taken.count();
}

void Kernel::swapOperands(Callee &callee) {
  auto &other = static_cast<Kernel &>(callee);
  arguments.swap(other.arguments);
  results.swap(other.results);
  argumentViews.swap(other.argumentViews);
  resultViews.swap(other.resultViews);
  resultTypes.swap(other.resultTypes);
  snapshots.swap(other.snapshots);
  std::swap(hasRun, other.hasRun);
}

int64_t Kernel::countThreads(int64_t most) const {
  // Code that has no use for threads lacks the function.
  std::optional<orc::ExecutorAddr> count = expectedToOptional(jit->lookup("__pleat_count_threads"));
  return count ? std::min(most, count->toPtr<int64_t (*)(int64_t)>()(INT32_MAX)) : 1;
}

Error Kernel::check(int status) const {
  return status == 0 ? Error::success() : createStringError(Twine(error()));
}

} // namespace pleat
