#include "Runtime/OutputFiles.h"

#include "Support/Programs.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <filesystem>

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace pleat {
namespace {

struct Draft {
  std::string path;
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
  std::string destination;
  if (Error error = resolvePath(output.path).moveInto(destination))
    return error;
  unsigned mode = fs::all_read | fs::all_write | (output.isExecutable ? fs::all_exe : fs::no_perms);
  SmallString<128> path;
  int descriptor = -1;
  if (std::error_code error = createFileIn(sys::path::parent_path(destination), ".pleat-%%%%%%%%",
                                           mode, descriptor, path))
    return errorCodeToError(error);
  sys::RemoveFileOnSignal(path);
  drafts.push_back({path.str().str(), destination});
  raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  return writeThrough(output, os);
}

} // namespace

Expected<std::string> resolvePath(StringRef path) {
  std::error_code error;
  std::filesystem::path place = std::filesystem::absolute(path.str(), error);
  if (!error)
    place = std::filesystem::weakly_canonical(place, error);
  if (error)
    return errorCodeToError(error);
  // That leaves a link as it is if its target does not exist yet.
  std::filesystem::path target = std::filesystem::read_symlink(place, error);
  return error ? place.string() : resolvePath((place.parent_path() / target).string());
}

bool isStream(StringRef path) {
  fs::file_status status;
  return path == "-" || (!fs::status(path, status) && fs::is_other(status));
}

Error writeAll(ArrayRef<OutputFile> files) {
  std::vector<Draft> drafts;
  scope_exit discard([&] {
    for (Draft &draft : drafts) {
      std::ignore = fs::remove(draft.path);
      sys::DontRemoveFileOnSignal(draft.path);
    }
  });
  for (const OutputFile &output : files)
    if (Error error = isStream(output.path) ? writeStream(output) : writeDraft(output, drafts))
      return createFileError(output.path, std::move(error));
  for (Draft &draft : drafts)
    if (std::error_code error = fs::rename(draft.path, draft.destination))
      return createFileError(draft.destination, error);
  return Error::success();
}

} // namespace pleat
