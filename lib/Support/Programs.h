// Running other programs, such as a linker, on temporary files.

#ifndef PLEAT_SUPPORT_PROGRAMS_H
#define PLEAT_SUPPORT_PROGRAMS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileUtilities.h"

namespace pleat {

/// Opens a new file in `folder`, whose name is `model` with a random digit for each `%`. LLVM's
/// routines for this would also replace each `%` of the folder.
std::error_code createFileIn(llvm::StringRef folder, const llvm::Twine &model, unsigned mode,
                             int &descriptor, llvm::SmallVectorImpl<char> &path);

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

/// Runs a linker, whose standard output goes to the file `output`. If it fails, the error has its
/// messages.
llvm::Error runLinker(llvm::ArrayRef<std::string> command, llvm::StringRef output = "");

} // namespace pleat

#endif // PLEAT_SUPPORT_PROGRAMS_H
