#include "Backend/Backend.h"
#include "Backend/Paths.h"
#include "Backend/Toolchain.h"
#include "Support/Programs.h"

#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <deque>
#include <dlfcn.h>
#include <link.h>

// A file's size, and then its bytes.
#define PLEAT_EMBED_SIZED(name, path)                                                              \
  ".balign 8\n" name ": .quad 2f - 1f\n1: .incbin \"" path "\"\n2: .byte 0\n"
// clang-format off
asm(".section .rodata\n"
    PLEAT_EMBED_SIZED("kRunnerSource", PLEAT_RUNNER_SOURCE)
    PLEAT_EMBED_SIZED("kBuiltins", PLEAT_BUILTINS)
    PLEAT_EMBED_SIZED("kEmptyLibc", PLEAT_EMPTY_LIBRARIES "/libc.so.6")
    PLEAT_EMBED_SIZED("kEmptyLibdl", PLEAT_EMPTY_LIBRARIES "/libdl.so.2")
    PLEAT_EMBED_SIZED("kEmptyLibm", PLEAT_EMPTY_LIBRARIES "/libm.so.6")
    PLEAT_EMBED_SIZED("kEmptyLibpthread", PLEAT_EMPTY_LIBRARIES "/libpthread.so.0")
    ".previous");
// clang-format on
extern "C" __attribute__((visibility("hidden"))) const uint64_t kRunnerSource[], kBuiltins[],
    kEmptyLibc[], kEmptyLibdl[], kEmptyLibm[], kEmptyLibpthread[];

using namespace llvm;

namespace pleat {
namespace {

StringRef contentsOf(const uint64_t *file) {
  return {reinterpret_cast<const char *>(file + 1), *file};
}

/// The file that this process has loaded under that name.
Expected<std::string> findLoaded(const char *name) {
  link_map *loaded = nullptr;
  void *handle = dlopen(name, RTLD_LAZY);
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) != 0)
    return createStringError(Twine("cannot find ") + name);
  return loaded->l_name;
}

/// Gives what lld makes of `inputs`, which are the bytes of files, and of `arguments`.
Expected<std::string> runLld(ArrayRef<StringRef> inputs, ArrayRef<std::string> arguments) {
  // lld cannot name a file in a folder whose path has a `%`, so it writes to its standard output.
  std::vector<std::string> command = toolchain().linker;
  append_values(command, "--threads=1", "-o", "-");
  append_range(command, arguments);
  std::deque<ScratchFile> files;
  for (StringRef input : inputs) {
    if (Error error = files.emplace_back().create("o", input))
      return error;
    command.emplace_back(files.back().path());
  }
  ScratchFile output;
  if (Error error = output.create("out"))
    return error;
  if (Error error = runLinker(command, output.path()))
    return error;
  return output.read();
}

} // namespace

Toolchain &toolchain() {
  static Toolchain tools{{PLEAT_LLVM_TOOLS_DIR "/ld.lld"},
                         {PLEAT_LLVM_LIBRARY_DIR "/libmlir_c_runner_utils" PLEAT_LLVM_SO,
                          PLEAT_LLVM_LIBRARY_DIR "/libmlir_runner_utils" PLEAT_LLVM_SO,
                          PLEAT_LLVM_LIBRARY_DIR "/libmlir_arm_runner_utils" PLEAT_LLVM_SO}};
  return tools;
}

StringRef builtinsArchive() { return contentsOf(kBuiltins); }

bool isForeign(const Target &target) {
  return Triple(target.triple).getArch() != Triple(sys::getProcessTriple()).getArch();
}

Error linkForeign(const Target &target, StringRef object, ArrayRef<std::string> arguments,
                  StringRef output) {
  StringRef arch = Triple::getArchTypeName(Triple(target.triple).getArch());
  std::string machine = (arch + "-linux-gnu").str();
  std::string cLibrary = ("libc6-dev-" + (arch == "aarch64" ? "arm64" : arch) + "-cross").str();
  Expected<std::string> compiler =
      findProgram(machine + "-gcc", "gcc-" + machine + " and " + cLibrary);
  if (!compiler)
    return compiler.takeError();
  ScratchFile input;
  if (Error error = input.create("o", object))
    return error;
  std::vector<std::string> command{*compiler, "-o", output.str(), input.path().str()};
  auto isUtility = [](const std::string &argument) {
    return is_contained(toolchain().runnerUtilities, argument);
  };
  ScratchFile utilities;
  if (any_of(arguments, isUtility)) {
    if (Error error = utilities.create("c", contentsOf(kRunnerSource)))
      return error;
    append_values(command, "-fPIC", utilities.path().str());
  }
  copy_if(arguments, std::back_inserter(command), std::not_fn(isUtility));
  append_values(command, "-Wl,--as-needed", "-lm");
  return handleErrors(runLinker(command), [&](const StringError &error) {
    // The compiler's package only recommends the C library.
    bool lacksFile = StringRef(error.getMessage()).contains("No such file");
    return createStringError(lacksFile ? error.getMessage() + "on Debian, install " + cLibrary
                                       : error.getMessage());
  });
}

Expected<std::string> joinObjects(ArrayRef<std::string> objects) {
  return runLld(SmallVector<StringRef>(objects.begin(), objects.end()), {"--relocatable"});
}

Expected<std::string> linkSharedLibrary(const Target &target, StringRef object,
                                        ArrayRef<std::string> libraries, bool hasExternals) {
  if (isForeign(target)) {
    ScratchFile output;
    if (Error error = output.create("so"))
      return error;
    std::vector<std::string> arguments{"-shared", "-Wl,--no-undefined"};
    append_range(arguments, libraries);
    if (Error error = linkForeign(target, object, arguments, output.path()))
      return error;
    return output.read();
  }

  std::vector<std::string> arguments{"-shared", "-Bsymbolic", "--exclude-libs=ALL", "--as-needed"};
  for (const std::string &library : libraries)
    append_values(arguments, library, "-rpath", sys::path::parent_path(library).str());
  // Against empty libraries, the code asks for no version of a symbol, and loads with any glibc. It
  // then gets the oldest, which for a function of the program's own choice may be another.
  SmallVector<StringRef> inputs{object, builtinsArchive()};
  arguments.emplace_back("--no-as-needed");
  for (auto [name, empty] : {std::pair{"libm.so.6", +kEmptyLibm}, {"libc.so.6", kEmptyLibc}}) {
    if (!hasExternals)
      inputs.push_back(contentsOf(empty));
    else if (Error error = findLoaded(name).moveInto(arguments.emplace_back()))
      return error;
  }
  inputs.append({contentsOf(kEmptyLibpthread), contentsOf(kEmptyLibdl)});
  return runLld(inputs, arguments);
}

} // namespace pleat
