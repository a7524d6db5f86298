#include "Runtime/Emulator.h"
#include "Runtime/Paths.h"

#include "Backend/Backend.h"
#include "Support/Programs.h"

#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Triple.h"

asm(".section .rodata\n"
    "kLauncherSource: .incbin \"" PLEAT_LAUNCHER_SOURCE "\"\n"
    ".byte 0\n"
    ".previous");
extern "C" __attribute__((visibility("hidden"))) const char kLauncherSource[];

using namespace llvm;

namespace pleat {
namespace {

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

Expected<std::vector<Array>> emulate(const Target &target, const Artifact &artifact,
                                     std::vector<Array> &arguments) {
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

  std::vector<std::string> command{*qemu, "-cpu", "max"};
  // Where Debian's cross packages put the target's libraries.
  if (std::string root = "/usr/" + machine + "-linux-gnu"; !getenv("QEMU_LD_PREFIX"))
    append_values(command, "-L", root);
  append_values(command, launcher.path().str(), function.symbol(), function.symbol("_shapes"),
                function.symbol("_error"), request.path().str(), reply.path().str());
  std::string problem;
  int status = sys::ExecuteAndWait(*qemu, SmallVector<StringRef>(command.begin(), command.end()),
                                   std::nullopt, {}, 0, 0, &problem);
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
