// Named ops as data; docs/reference/dialects/compute.md describes the format.
//
//   version: 1
//   ops:
//     - name: matmul
//       doc: Matrix product.
//       def: C[m, n] += A[m, k] * B[k, n]

#ifndef PLEAT_DIALECT_COMPUTE_OPTABLE_H
#define PLEAT_DIALECT_COMPUTE_OPTABLE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <memory>
#include <string>
#include <vector>

namespace pleat::compute {

/// The parsed form of an entry.
struct Definition;

/// The ops of one or more YAML files. It belongs to no `MLIRContext`.
class OpTable {
public:
  struct Entry {
    /// Without the dialect's prefix.
    std::string name;
    std::string doc;
    /// The `def`, as it was written.
    std::string formula;
    std::shared_ptr<const Definition> definition;
  };

  /// The newest version of the format. Every earlier one is read too.
  static constexpr int kVersion = 1;

  /// The tables that are embedded in the library.
  static const OpTable &builtin();

  /// Adds the ops of one file. On an error it adds none, and the message has the place, the cause
  /// and the line of source, as a compiler prints them.
  llvm::Error add(llvm::MemoryBufferRef yaml);
  llvm::Error addFile(llvm::StringRef path);

  llvm::ArrayRef<Entry> getEntries() const { return entries; }

  /// Null if there is no such op.
  const Entry *lookup(llvm::StringRef name) const;

private:
  /// Definitions may call earlier entries, and then those of `base`.
  llvm::Error add(llvm::MemoryBufferRef yaml, const OpTable &base);

  std::vector<Entry> entries;
  llvm::StringMap<size_t> positions;
};

/// Lists the built-in ops and then those of `user`, with their docs, as `pleat ops` does.
void printOps(llvm::raw_ostream &os, const OpTable &user);

} // namespace pleat::compute

#endif // PLEAT_DIALECT_COMPUTE_OPTABLE_H
