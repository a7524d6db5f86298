// Running other programs, such as a linker, on temporary files.

#ifndef PLEAT_SUPPORT_PROGRAMS_H
#define PLEAT_SUPPORT_PROGRAMS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileUtilities.h"

namespace pleat {

/// A temporary file, which goes away with this object.
class ScratchFile {
public:
  llvm::Error create(llvm::StringRef extension, llvm::StringRef contents = "");
  llvm::StringRef path() const { return name; }
  llvm::Expected<std::string> read() const;

private:
  llvm::SmallString<128> name;
  llvm::FileRemover remover;
};

/// The path of a program on `PATH`, or an error that names the packages to install.
llvm::Expected<std::string> findProgram(const std::string &name, const std::string &packages);

/// Runs a linker. If it fails, the error has what it printed.
llvm::Error runLinker(llvm::ArrayRef<std::string> command);

} // namespace pleat

#endif // PLEAT_SUPPORT_PROGRAMS_H
