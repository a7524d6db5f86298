#ifndef PLEAT_RUNTIME_OUTPUTFILES_H
#define PLEAT_RUNTIME_OUTPUTFILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace pleat {

struct OutputFile {
  /// `-` is standard output.
  std::string path;
  std::function<void(llvm::raw_ostream &)> write;
  bool isExecutable = false;
  /// In place of `write`, for contents that may fail to be made.
  std::function<llvm::Error(int descriptor)> fill;
};

/// The one name of the file that writing `path` makes or replaces. A symbolic link stays.
llvm::Expected<std::string> resolvePath(llvm::StringRef path);

/// Whether `path` is a pipe, a device or an open descriptor, which is written in place.
bool isStream(llvm::StringRef path);

/// Writes each file beside its place, and only then renames them all, so that a failure to write
/// one leaves every existing file as it was. A file that is replaced keeps its permissions.
llvm::Error writeAll(llvm::ArrayRef<OutputFile> files);

/// Writes out what a program has printed through C's buffer.
llvm::Error flushProgramOutput();
/// Writes to standard output after that.
llvm::Error printAfterProgram(std::function<void(llvm::raw_ostream &)> write);

/// While it lives, standard output goes to a file that exists, also that of child processes.
class OutputDiversion {
public:
  static llvm::Expected<OutputDiversion> to(const std::string &path);
  OutputDiversion(OutputDiversion &&other) noexcept : original(std::exchange(other.original, -1)) {}
  ~OutputDiversion();

private:
  explicit OutputDiversion(int original) : original(original) {}

  int original;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_OUTPUTFILES_H
