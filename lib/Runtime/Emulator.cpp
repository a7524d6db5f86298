#include "Runtime/Emulator.h"
#include "Runtime/Paths.h"

#include "Backend/Backend.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/WeightSource.h"
#include "Support/Programs.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Triple.h"

#include <cstring>

asm(".section .rodata\n"
    "kLauncherSource: .incbin \"" PLEAT_LAUNCHER_SOURCE "\"\n"
    ".byte 0\n"
    ".previous");
extern "C" __attribute__((visibility("hidden"))) const char kLauncherSource[];

using namespace llvm;

namespace pleat {
namespace {

constexpr int kSignalled = 128;

/// The value of qemu's `-cpu`.
Expected<std::string> describeCpu(const Target &target, const std::string &qemu, int bits) {
  // Pointer authentication is slow to emulate. FA64 would allow in streaming mode what most CPUs
  // with SME do not.
  if (target.hasMatrixTiles)
    return formatv("max,pauth=off,sme_fa64=off,sve-default-vector-length={0},"
                   "sme-default-vector-length={0}",
                   bits / 8)
        .str();
  if (Triple(target.triple).isAArch64())
    return formatv("max,pauth=off,sve-default-vector-length={0}", bits / 8).str();
  // qemu 8.2 added `max` for RISC-V, and renamed the extensions.
  ScratchFile list;
  if (Error error = list.create("txt"))
    return error;
  sys::ExecuteAndWait(qemu, {qemu, "-cpu", "help"}, std::nullopt,
                      {StringRef(), list.path(), list.path()});
  Expected<std::string> cpus = list.read();
  if (!cpus)
    return cpus.takeError();
  return (StringRef(*cpus).contains("max") ? "max" : "rv64,v=true,vext_spec=v1.0,Zfh=true") +
         (",vlen=" + std::to_string(bits));
}

/// Launcher.c describes the request and the reply.
std::string makeRequest(const Signature &function, std::vector<Array> &arguments) {
  std::string request;
  raw_string_ostream os(request);
  support::endian::Writer numbers(os, endianness::little);
  numbers.write<int64_t>({std::ssize(arguments), std::ssize(function.results)});
  for (Array &argument : arguments) {
    DLTensor view = argument.view();
    numbers.write<int64_t>({view.dtype.code, view.dtype.bits, view.ndim});
    numbers.write(argument.shape());
    os.write(argument.bytes().data(), argument.bytes().size());
  }
  for (const Operand &result : function.results)
    numbers.write<int64_t>(std::ssize(result.shape));
  return request;
}

Expected<std::vector<Array>> readReply(StringRef reply, const Signature &function,
                                       std::vector<Array> &arguments) {
  DataExtractor data(reply, /*IsLittleEndian=*/true, sizeof(int64_t));
  DataExtractor::Cursor cursor(0);
  auto fill = [&](Array &array) {
    copy(data.getBytes(cursor, array.bytes().size()), array.bytes().data());
  };
  if (data.getU64(cursor) != 0)
    return joinErrors(cursor.takeError(), createStringError(reply.substr(sizeof(int64_t))));
  std::vector<Array> results;
  for (Operand operand : function.results) {
    for (int64_t &size : operand.shape)
      size = static_cast<int64_t>(data.getU64(cursor));
    Expected<Array> result = Array::allocate(operand.element, operand.shape);
    if (!result)
      return joinErrors(cursor.takeError(), result.takeError());
    fill(results.emplace_back(std::move(*result)));
  }
  for_each(arguments, fill);
  if (Error error = cursor.takeError())
    return createStringError(function.place + "@" + function.name +
                             " ended without returning: " + toString(std::move(error)));
  return results;
}

} // namespace

Error checkVectorBits(const Target &target, int bits) {
  auto require = [&](bool holds, const Twine &lengths) {
    return holds ? Error::success()
                 : createStringError("--vector-bits must be " + lengths + " for this target");
  };
  if (!target.scalableBits)
    return require(bits == target.vectorBits, Twine(target.vectorBits));
  if (Triple(target.triple).isRISCV())
    return require(is_contained({128, 256, 512, 1024}, bits), "128, 256, 512 or 1024");
  if (target.hasMatrixTiles)
    return require(is_contained({128, 256, 512, 1024, 2048}, bits), "128, 256, 512, 1024 or 2048");
  return require(bits >= 128 && bits <= 2048 && bits % 128 == 0, "a multiple of 128, up to 2048,");
}

bool needsEmulator(const Target &target, std::optional<int> vectorBits) {
  if (!target.scalableBits)
    return isForeign(target);
  if (vectorBits || isForeign(target))
    return true;
  std::optional<Target> host = expectedToOptional(Target::lookup("native"));
  return !host || !host->scalableBits || (target.hasMatrixTiles && !host->hasMatrixTiles);
}

Expected<std::vector<Array>> emulate(const Target &target, std::optional<int> vectorBits,
                                     const Artifact &artifact, std::vector<Array> &arguments,
                                     const WeightSource &weights) {
  const Signature &function = artifact.functions.front();
  std::string machine = Triple(target.triple).getArchName().str();
  Expected<std::string> qemu = findProgram("qemu-" + machine, "qemu-user");
  if (!qemu)
    return qemu.takeError();
  ScratchFile source;
  ScratchFile launcher;
  ScratchFile request;
  ScratchFile reply;
  if (Error error = joinErrors(
          joinErrors(source.create("c", kLauncherSource), launcher.create("exe")),
          joinErrors(request.create("in", makeRequest(function, arguments)), reply.create("out"))))
    return error;
  std::vector<std::string> flags{"-D_GNU_SOURCE", "-rdynamic", source.path().str()};
  append_range(flags, artifact.libraries);
  if (Error error = linkForeign(target, artifact.bytes, flags, launcher.path()))
    return error;

  Expected<std::string> cpu = describeCpu(target, *qemu, vectorBits.value_or(kDefaultVectorBits));
  if (!cpu)
    return cpu.takeError();
  std::vector<std::string> command{*qemu, "-cpu", *cpu};
  // Where Debian's cross packages put the target's libraries.
  if (std::string root = "/usr/" + machine + "-linux-gnu"; !getenv("QEMU_LD_PREFIX"))
    append_values(command, "-L", root);
  bool isEarly = function.sizing == Sizing::Early;
  append_values(command, launcher.path().str(), function.symbol(isEarly ? "" : "_allocating"),
                isEarly ? function.symbol("_shapes") : "", function.symbol("_error"),
                request.path().str(), reply.path().str());
  ScratchFile parameters;
  if (artifact.parameters) {
    if (Error error =
            joinErrors(weights.check(artifact.parameters->list), parameters.create("bin")))
      return error;
    auto fill = [&](int file) { return weights.writeUnprepared(*artifact.parameters, file); };
    if (Error error = writeAll({{.path = parameters.path().str(), .fill = fill}}))
      return error;
    append_values(command, function.symbol("_load"), parameters.path().str());
  }
  std::string problem;
  int status = sys::ExecuteAndWait(*qemu, SmallVector<StringRef>(command.begin(), command.end()),
                                   std::nullopt, {}, 0, 0, &problem);
  if (const char *signal = status > kSignalled ? strsignal(status - kSignalled) : nullptr)
    problem = signal;
  if (status != 0)
    return createStringError(
        function.place + "@" + function.name + " crashed as it ran under " + *qemu + " (" +
        (problem.empty() ? "exit status " + std::to_string(status) : problem) + ")");
  Expected<std::string> bytes = reply.read();
  if (!bytes)
    return bytes.takeError();
  return readReply(*bytes, function, arguments);
}

} // namespace pleat
