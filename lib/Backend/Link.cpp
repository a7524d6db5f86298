#include "Backend/Backend.h"
#include "Backend/Paths.h"

#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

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

/// A file for the linker, which goes away with this object.
class ScratchFile {
public:
  Error create(StringRef extension) {
    if (std::error_code error = sys::fs::createTemporaryFile("pleat", extension, name))
      return createStringError("cannot create a temporary file: " + error.message());
    remover.setFile(name);
    return Error::success();
  }

  StringRef path() const { return name; }

  Expected<std::string> read() const {
    ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(name);
    if (!buffer)
      return createFileError(name, buffer.getError());
    return (*buffer)->getBuffer().str();
  }

private:
  SmallString<128> name;
  FileRemover remover;
};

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

Expected<std::string> linkSharedLibrary(StringRef object, ArrayRef<std::string> libraries) {
  ScratchFile input;
  ScratchFile output;
  ScratchFile log;
  if (Error error =
          joinErrors(input.create("o"), joinErrors(output.create("so"), log.create("log"))))
    return error;
  if (Error error = writeToOutput(input.path(), [&](raw_ostream &os) {
        os << object;
        return Error::success();
      }))
    return error;

  std::vector<std::string> command{PLEAT_LLVM_TOOLS_DIR "/ld.lld",
                                   "-shared",
                                   "--threads=1",
                                   "-o",
                                   output.path().str(),
                                   input.path().str(),
                                   "--as-needed"};
  for (const std::string &library : libraries)
    command.insert(command.end(), {library, "-rpath", sys::path::parent_path(library).str()});
  for (StringRef folder : split(PLEAT_SYSTEM_LIBRARY_DIRS, ':'))
    command.push_back(("-L" + folder).str());
  // Only libgcc is static: it has the conversions and wide arithmetic that a CPU may lack.
  command.insert(command.end(), {"-l:libgomp.so.1", "-l:libm.so.6", "-l:libc.so.6", "-l:libgcc.a"});

  std::string error;
  if (sys::ExecuteAndWait(command.front(), SmallVector<StringRef>(command.begin(), command.end()),
                          std::nullopt, {StringRef(), log.path(), log.path()}, 0, 0, &error) == 0)
    return output.read();
  Expected<std::string> complaints = log.read();
  if (!complaints)
    return complaints.takeError();
  return createStringError("cannot link with " + command.front() + ": " + error + *complaints);
}

} // namespace pleat
