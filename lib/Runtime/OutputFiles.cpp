#include "Runtime/OutputFiles.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace pleat {
namespace {

struct Draft {
  fs::TempFile file;
  std::string destination;
};

Error writeThrough(const OutputFile &output, raw_fd_ostream &os) {
  output.write(os);
  os.flush();
  std::error_code error = os.error();
  os.clear_error();
  return errorCodeToError(error);
}

Error writeStream(const OutputFile &output) {
  std::error_code error;
  raw_fd_ostream os(output.path, error);
  return error ? errorCodeToError(error) : writeThrough(output, os);
}

Error writeDraft(const OutputFile &output, std::vector<Draft> &drafts) {
  if (fs::is_directory(output.path))
    return errorCodeToError(std::make_error_code(std::errc::is_a_directory));
  // A symbolic link stays, and its target is replaced.
  SmallString<128> destination;
  if (fs::real_path(output.path, destination))
    destination = output.path;
  SmallString<128> model = sys::path::parent_path(destination);
  sys::path::append(model, ".pleat-%%%%%%%%");
  unsigned mode = fs::all_read | fs::all_write | (output.isExecutable ? fs::all_exe : fs::no_perms);
  Expected<fs::TempFile> file = fs::TempFile::create(model, mode);
  if (!file)
    return file.takeError();
  drafts.push_back({std::move(*file), destination.str().str()});
  raw_fd_ostream os(drafts.back().file.FD, /*shouldClose=*/false);
  return writeThrough(output, os);
}

} // namespace

bool isStream(StringRef path) {
  fs::file_status status;
  return path == "-" || (!fs::status(path, status) && fs::is_other(status));
}

Error writeAll(ArrayRef<OutputFile> files) {
  std::vector<Draft> drafts;
  scope_exit discard([&] {
    for (Draft &draft : drafts)
      consumeError(draft.file.discard());
  });
  for (const OutputFile &output : files)
    if (Error error = isStream(output.path) ? writeStream(output) : writeDraft(output, drafts))
      return createFileError(output.path, std::move(error));
  for (Draft &draft : drafts)
    if (Error error = draft.file.keep(draft.destination))
      return createFileError(draft.destination, std::move(error));
  return Error::success();
}

} // namespace pleat
