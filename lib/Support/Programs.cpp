#include "Support/Programs.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace pleat {

std::error_code createFileIn(StringRef folder, const Twine &model, unsigned mode, int &descriptor,
                             SmallVectorImpl<char> &path) {
  SmallString<32> name;
  sys::fs::createUniquePath(model, name, /*MakeAbsolute=*/false);
  path.assign(folder.begin(), folder.end());
  sys::path::append(path, name);
  std::error_code error =
      sys::fs::openFileForWrite(path, descriptor, sys::fs::CD_CreateNew, sys::fs::OF_None, mode);
  return error == std::errc::file_exists ? createFileIn(folder, model, mode, descriptor, path)
                                         : error;
}

Error ScratchFile::create(StringRef extension, StringRef contents) {
  SmallString<128> folder;
  sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  // Other programs would take a relative path that starts with `-` or `@` for an option.
  std::error_code error = sys::fs::make_absolute(folder);
  int descriptor = -1;
  if (!error)
    error = createFileIn(folder, "pleat-%%%%%%%%." + extension,
                         sys::fs::owner_read | sys::fs::owner_write, descriptor, name);
  if (error)
    return createStringError("cannot create a temporary file in " + folder + ": " +
                             error.message());
  remover.setFile(name);
  raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  os << contents;
  os.close();
  error = os.error();
  os.clear_error();
  return error ? createFileError(name, error) : Error::success();
}

Expected<std::string> ScratchFile::read() const {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer = MemoryBuffer::getFile(name);
  if (!buffer)
    return createFileError(name, buffer.getError());
  return (*buffer)->getBuffer().str();
}

Expected<std::string> findProgram(const std::string &name, const std::string &packages) {
  if (ErrorOr<std::string> path = sys::findProgramByName(name))
    return *path;
  return createStringError("cannot find " + name + "; on Debian, install " + packages);
}

Error runLinker(ArrayRef<std::string> command, StringRef output) {
  ScratchFile log;
  if (Error error = log.create("log"))
    return error;
  std::string error;
  if (sys::ExecuteAndWait(command.front(), SmallVector<StringRef>(command.begin(), command.end()),
                          std::nullopt, {StringRef(), output, log.path()}, 0, 0, &error) == 0)
    return Error::success();
  Expected<std::string> complaints = log.read();
  if (!complaints)
    return complaints.takeError();
  return createStringError("cannot link with " + command.front() + ": " + error + *complaints);
}

} // namespace pleat
