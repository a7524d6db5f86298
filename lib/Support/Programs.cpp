#include "Support/Programs.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace pleat {

Error ScratchFile::create(StringRef extension, StringRef contents) {
  if (std::error_code error = sys::fs::createTemporaryFile("pleat", extension, name))
    return createStringError("cannot create a temporary file: " + error.message());
  remover.setFile(name);
  if (contents.empty())
    return Error::success();
  return writeToOutput(name, [&](raw_ostream &os) {
    os << contents;
    return Error::success();
  });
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

Error runLinker(ArrayRef<std::string> command) {
  ScratchFile log;
  if (Error error = log.create("log"))
    return error;
  std::string error;
  if (sys::ExecuteAndWait(command.front(), SmallVector<StringRef>(command.begin(), command.end()),
                          std::nullopt, {StringRef(), log.path(), log.path()}, 0, 0, &error) == 0)
    return Error::success();
  Expected<std::string> complaints = log.read();
  if (!complaints)
    return complaints.takeError();
  return createStringError("cannot link with " + command.front() + ": " + error + *complaints);
}

} // namespace pleat
