// Reads safetensors files, and trusts nothing in them.

#ifndef PLEAT_RUNTIME_SAFETENSORS_H
#define PLEAT_RUNTIME_SAFETENSORS_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace pleat {

struct OpenFile {
  OpenFile(std::string path, int descriptor) : path(std::move(path)), descriptor(descriptor) {}
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile();

  llvm::Error read(char *data, int64_t bytes, int64_t position) const;

  std::string path;
  int descriptor;
};

/// Its bytes lie inside its file.
struct StoredTensor {
  /// As NumPy names it, or as the file does if NumPy has no such type.
  std::string type;
  std::vector<int64_t> shape;
  std::shared_ptr<OpenFile> file;
  int64_t position = 0;
  int64_t bytes = 0;
};

/// Reads the headers of one file, of the shards that an `.index.json` names, or of those in a
/// folder.
llvm::Expected<llvm::StringMap<StoredTensor>> listSafetensors(llvm::StringRef path);

} // namespace pleat

#endif // PLEAT_RUNTIME_SAFETENSORS_H
