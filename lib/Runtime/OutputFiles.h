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
};

/// The one name of the file that writing `path` makes or replaces. A symbolic link stays.
llvm::Expected<std::string> resolvePath(llvm::StringRef path);

/// Whether `path` is a pipe, a device or an open descriptor, which is written in place.
bool isStream(llvm::StringRef path);

/// Writes each file beside its place, and only then renames them all, so that a failure to write
/// one leaves every existing file as it was. A file that is replaced keeps its permissions.
llvm::Error writeAll(llvm::ArrayRef<OutputFile> files);

} // namespace pleat

#endif // PLEAT_RUNTIME_OUTPUTFILES_H
