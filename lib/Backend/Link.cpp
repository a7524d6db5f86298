#include "Backend/Backend.h"
#include "Backend/Paths.h"
#include "Support/Programs.h"

#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace pleat {
namespace {

constexpr const char *kRunnerUtilities[] = {PLEAT_LLVM_LIBRARY_DIR "/libmlir_c_runner_utils.so",
                                            PLEAT_LLVM_LIBRARY_DIR "/libmlir_runner_utils.so"};

Expected<sys::DynamicLibrary> open(const std::string &path) {
  std::string error;
  sys::DynamicLibrary library = sys::DynamicLibrary::getPermanentLibrary(path.c_str(), &error);
  if (!library.isValid())
    return createStringError("cannot load a shared library: " + error);
  return library;
}

} // namespace

Expected<std::vector<std::string>> findLibraries(ArrayRef<External> externals,
                                                 ArrayRef<std::string> given) {
  std::vector<External> missing = externals.vec();
  // Drops the externals that a library defines, and tells whether there were any.
  auto resolveWith = [&](const std::string &path) -> Expected<bool> {
    Expected<sys::DynamicLibrary> library = open(path);
    if (!library)
      return library.takeError();
    return std::erase_if(missing, [&](const External &external) {
             return library->getAddressOfSymbol(external.name.c_str()) != nullptr;
           }) > 0;
  };
  std::vector<std::string> libraries;
  for (const std::string &path : given) {
    SmallString<128> absolute;
    if (std::error_code error = sys::fs::real_path(path, absolute))
      return createFileError(path, error);
    libraries.emplace_back(absolute);
    if (Error error = resolveWith(libraries.back()).takeError())
      return error;
  }
  if (Error error = resolveWith("libm.so.6").takeError())
    return error;
  for (const char *path : kRunnerUtilities) {
    if (missing.empty())
      break;
    Expected<bool> used = resolveWith(path);
    if (!used)
      return used.takeError();
    if (*used)
      libraries.emplace_back(path);
  }
  if (!missing.empty())
    return createStringError(missing.front().place + "unresolved external @" +
                             missing.front().name + "; name its library with --shared-libs");
  return libraries;
}

bool isForeign(const Target &target) {
  return Triple(target.triple).getArch() != Triple(sys::getProcessTriple()).getArch();
}

Error linkForeign(const Target &target, StringRef object, ArrayRef<std::string> arguments,
                  StringRef output) {
  std::string machine = Triple(target.triple).getArchName().str() + "-linux-gnu";
  Expected<std::string> compiler =
      findProgram(machine + "-gcc", "gcc-" + machine + " with its recommended C library");
  if (!compiler)
    return compiler.takeError();
  ScratchFile input;
  if (Error error = input.create("o", object))
    return error;
  std::vector<std::string> command{*compiler, "-o", output.str(), input.path().str()};
  for (const std::string &argument : arguments) {
    if (is_contained(kRunnerUtilities, argument))
      return createStringError(
          "the program calls MLIR's runner utilities, which are not installed for " + machine);
    command.push_back(argument);
  }
  append_values(command, "-Wl,--as-needed", "-lgomp", "-lm");
  return runLinker(command);
}

Expected<std::string> linkSharedLibrary(const Target &target, StringRef object,
                                        ArrayRef<std::string> libraries) {
  ScratchFile input;
  ScratchFile output;
  if (Error error = joinErrors(input.create("o", object), output.create("so")))
    return error;
  if (isForeign(target)) {
    std::vector<std::string> arguments{"-shared"};
    append_range(arguments, libraries);
    if (Error error = linkForeign(target, object, arguments, output.path()))
      return error;
    return output.read();
  }

  // lld cannot name a file in a folder whose path has a `%`, so it writes to its standard output.
  std::vector<std::string> command{PLEAT_LLVM_TOOLS_DIR "/ld.lld",
                                   "-shared",
                                   "--threads=1",
                                   "-o",
                                   "-",
                                   input.path().str(),
                                   "--as-needed"};
  for (const std::string &library : libraries)
    command.insert(command.end(), {library, "-rpath", sys::path::parent_path(library).str()});
  for (StringRef folder : split(PLEAT_SYSTEM_LIBRARY_DIRS, ':'))
    command.push_back(("-L" + folder).str());
  // Only libgcc is static: it has the conversions and wide arithmetic that a CPU may lack.
  command.insert(command.end(), {"-l:libgomp.so.1", "-l:libm.so.6", "-l:libc.so.6", "-l:libgcc.a"});
  if (Error error = runLinker(command, output.path()))
    return error;
  return output.read();
}

} // namespace pleat
