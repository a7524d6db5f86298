#include "Runtime/OutputFiles.h"

#include "Support/Programs.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/xattr.h>
#include <unistd.h>

using namespace llvm;
namespace fs = llvm::sys::fs;

namespace pleat {
namespace {

struct Draft {
  std::string path;
  std::string destination;
};

/// The open file of this process that `path` stands for, as `/dev/stdout` does. Opening it again
/// would cut a log short, and renaming over it would part the log from its writers.
std::optional<int> findDescriptor(StringRef path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  std::filesystem::path place = std::filesystem::absolute(path.str(), error);
  for (int links = 0; !error && links < kMostLinks; ++links) {
    int descriptor = 0;
    if (fs::equivalent(place.parent_path().string(), "/proc/self/fd") &&
        to_integer(place.filename().string(), descriptor, 10))
      return descriptor;
    place = place.parent_path() / std::filesystem::read_symlink(place, error);
  }
  return std::nullopt;
}

/// Lets those use the draft who may use the file at `path`, and no others.
std::error_code copyAccess(const std::string &path, const fs::file_status &old, int draft) {
  constexpr const char *kAccessList = "system.posix_acl_access";
  fs::perms mode = old.permissions() & fs::all_all;
  // Only root may give a file away, and only a member of a group may give one to that.
  if (fchown(draft, old.getUser(), old.getGroup()) != 0 &&
      fchown(draft, static_cast<uid_t>(-1), old.getGroup()) != 0)
    mode &= ~fs::group_all;
  std::vector<char> list(std::max<ssize_t>(getxattr(path.c_str(), kAccessList, nullptr, 0), 0));
  if (list.empty())
    fremovexattr(draft, kAccessList);
  else if (getxattr(path.c_str(), kAccessList, list.data(), list.size()) < 0 ||
           fsetxattr(draft, kAccessList, list.data(), list.size(), 0) != 0)
    return errnoAsErrorCode();
  return fs::setPermissions(draft, mode);
}

Error writeThrough(const OutputFile &output, int descriptor) {
  if (output.fill)
    return output.fill(descriptor);
  raw_fd_ostream os(descriptor, /*shouldClose=*/false);
  output.write(os);
  os.flush();
  std::error_code error = os.error();
  os.clear_error();
  return errorCodeToError(error);
}

Error writeStream(const OutputFile &output) {
  if (std::optional<int> descriptor =
          output.path == "-" ? STDOUT_FILENO : findDescriptor(output.path))
    return writeThrough(output, *descriptor);
  int descriptor = -1;
  if (std::error_code error = fs::openFileForWrite(output.path, descriptor))
    return errorCodeToError(error);
  scope_exit closeFile([&] { close(descriptor); });
  return writeThrough(output, descriptor);
}

Error writeDraft(const OutputFile &output, std::vector<Draft> &drafts) {
  if (fs::is_directory(output.path))
    return errorCodeToError(std::make_error_code(std::errc::is_a_directory));
  std::string destination;
  if (Error error = resolvePath(output.path).moveInto(destination))
    return error;
  unsigned mode = fs::all_read | fs::all_write | (output.isExecutable ? fs::all_exe : fs::no_perms);
  fs::file_status old;
  bool replaces = !fs::status(destination, old);
  SmallString<128> path;
  int descriptor = -1;
  if (std::error_code error =
          createFileIn(sys::path::parent_path(destination), ".pleat-%%%%%%%%",
                       replaces ? fs::owner_read | fs::owner_write : mode, descriptor, path))
    return errorCodeToError(error);
  sys::RemoveFileOnSignal(path);
  drafts.push_back({path.str().str(), destination});
  scope_exit closeFile([&] { close(descriptor); });
  if (replaces)
    if (std::error_code error = copyAccess(destination, old, descriptor))
      return errorCodeToError(error);
  return writeThrough(output, descriptor);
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
  return path == "-" || findDescriptor(path) || (!fs::status(path, status) && fs::is_other(status));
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

Error flushProgramOutput() {
  return std::fflush(stdout) == 0 ? Error::success()
                                  : createFileError("standard output", errnoAsErrorCode());
}

Error printAfterProgram(std::function<void(raw_ostream &)> write) {
  if (Error error = flushProgramOutput())
    return error;
  return writeAll({{"-", std::move(write)}});
}

Expected<OutputDiversion> OutputDiversion::to(const std::string &path) {
  (void)std::fflush(stdout);
  OutputDiversion diversion(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  scope_exit closeFile([&] { close(file); });
  if (file < 0 || diversion.original < 0 || dup2(file, STDOUT_FILENO) < 0)
    return createFileError(path, errnoAsErrorCode());
  return diversion;
}

OutputDiversion::~OutputDiversion() {
  if (original < 0)
    return;
  (void)std::fflush(stdout);
  dup2(original, STDOUT_FILENO);
  close(original);
}

} // namespace pleat
