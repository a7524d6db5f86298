#include "Backend/Backend.h"
#include "Backend/Paths.h"
#include "Support/Programs.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

asm(".section .rodata\n"
    "kRunnerSource: .incbin \"" PLEAT_RUNNER_SOURCE "\"\n"
    ".byte 0\n"
    ".previous");
extern "C" __attribute__((visibility("hidden"))) const char kRunnerSource[];

using namespace llvm;

namespace pleat {
namespace {

constexpr const char *kRunnerUtilities[] = {
    PLEAT_LLVM_LIBRARY_DIR "/libmlir_c_runner_utils" PLEAT_LLVM_SO,
    PLEAT_LLVM_LIBRARY_DIR "/libmlir_runner_utils" PLEAT_LLVM_SO};
constexpr const char *kArmRunnerUtilities =
    PLEAT_LLVM_LIBRARY_DIR "/libmlir_arm_runner_utils" PLEAT_LLVM_SO;

Expected<sys::DynamicLibrary> open(const std::string &path) {
  std::string error;
  sys::DynamicLibrary library = sys::DynamicLibrary::getPermanentLibrary(path.c_str(), &error);
  if (!library.isValid())
    return createStringError("cannot load a shared library: " + error);
  return library;
}

/// What a shared library defines, without the libraries that it needs.
Expected<StringSet<>> readSymbols(const Target &target, StringRef path) {
  Expected<object::OwningBinary<object::ObjectFile>> file =
      object::ObjectFile::createObjectFile(path);
  if (!file)
    return createFileError(path, file.takeError());
  const auto *library = dyn_cast<object::ELFObjectFileBase>(file->getBinary());
  if (!library || library->getArch() != Triple(target.triple).getArch())
    return createFileError(path, createStringError("it is not a library for " + target.triple));
  StringSet<> defined;
  for (const object::ELFSymbolRef &symbol : library->getDynamicSymbolIterators()) {
    std::optional<uint32_t> flags = expectedToOptional(symbol.getFlags());
    std::optional<StringRef> name = expectedToOptional(symbol.getName());
    if (flags && name && !(*flags & object::SymbolRef::SF_Undefined))
      defined.insert(*name);
  }
  return defined;
}

} // namespace

std::vector<Import> findImports(const Target &target, ArrayRef<External> externals,
                                ArrayRef<std::string> libraries) {
  std::vector<Import> imports;
  // All code must use the allocator of the process.
  std::vector<External> open = externals.vec();
  std::erase_if(open, [](const External &each) { return is_contained(kAllocators, each.name); });
  for (const std::string &path : libraries) {
    // `findLibraries` reports a bad file.
    SmallString<128> absolute;
    std::optional<StringSet<>> defined = expectedToOptional(readSymbols(target, path));
    if (!defined || sys::fs::real_path(path, absolute))
      continue;
    auto isDefined = [&](const External &each) { return defined->contains(each.name); };
    for (const External &external : make_filter_range(open, isDefined))
      imports.push_back({external.name, absolute.str().str()});
    std::erase_if(open, isDefined);
  }
  return imports;
}

Expected<std::vector<std::string>> findLibraries(const Target &target, ArrayRef<External> externals,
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
    if (isForeign(target)) {
      Expected<StringSet<>> defined = readSymbols(target, absolute);
      if (!defined)
        return defined.takeError();
      std::erase_if(missing, [&](const External &each) { return defined->contains(each.name); });
    } else if (Error error = resolveWith(libraries.back()).takeError()) {
      return error;
    }
  }
  // This machine's libraries stand in for the target's, which have the same functions.
  if (Error error = resolveWith("libm.so.6").takeError())
    return error;
  SmallVector<const char *> utilities = to_vector(kRunnerUtilities);
  if (Triple(target.triple).isAArch64() && target.scalableBits)
    utilities.push_back(kArmRunnerUtilities);
  for (const char *path : utilities) {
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
    return is_contained(kRunnerUtilities, argument) || argument == kArmRunnerUtilities;
  };
  ScratchFile utilities;
  if (any_of(arguments, isUtility)) {
    if (Error error = utilities.create("c", kRunnerSource))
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

Expected<std::string> linkSharedLibrary(const Target &target, StringRef object,
                                        ArrayRef<std::string> libraries) {
  ScratchFile input;
  ScratchFile output;
  if (Error error = joinErrors(input.create("o", object), output.create("so")))
    return error;
  if (isForeign(target)) {
    std::vector<std::string> arguments{"-shared", "-Wl,--no-undefined"};
    append_range(arguments, libraries);
    if (Error error = linkForeign(target, object, arguments, output.path()))
      return error;
    return output.read();
  }

  // lld cannot name a file in a folder whose path has a `%`, so it writes to its standard output.
  std::vector<std::string> command{PLEAT_LLVM_TOOLS_DIR "/ld.lld",
                                   "-shared",
                                   "--threads=1",
                                   "-Bsymbolic",
                                   "-o",
                                   "-",
                                   input.path().str(),
                                   "--as-needed"};
  for (const std::string &library : libraries)
    command.insert(command.end(), {library, "-rpath", sys::path::parent_path(library).str()});
  for (StringRef folder : split(PLEAT_SYSTEM_LIBRARY_DIRS, ':'))
    command.push_back(("-L" + folder).str());
  // Only libgcc is static: it has the conversions and wide arithmetic that a CPU may lack.
  command.insert(command.end(), {"-l:libm.so.6", "-l:libc.so.6", "-l:libgcc.a"});
  if (Error error = runLinker(command, output.path()))
    return error;
  return output.read();
}

} // namespace pleat
