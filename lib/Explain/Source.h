// The program as its author sees it: lines of text, and the op at each place.

#ifndef PLEAT_EXPLAIN_SOURCE_H
#define PLEAT_EXPLAIN_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>
#include <vector>

namespace pleat::explain {

/// A place in the program, and what stands there.
struct Mention {
  /// In the source's lines, counted from 1; 0 for a place outside them.
  unsigned line = 0;
  unsigned column = 0;
  /// `file:line:column: `, with or in place of that the layer, or nothing.
  std::string place;
  std::string layer;
  /// Such as `%sum = arith.addf`.
  std::string label;
  /// Greater for an op that is likelier to do most of the work of its group.
  unsigned weight = 0;

  auto key() const { return std::tie(line, column, place, label); }
  bool operator==(const Mention &) const = default;
  bool operator<(const Mention &other) const { return key() < other.key(); }
};

class Source {
public:
  /// `program` was just read from `file`, and no script has changed it. With `mustShow`, a program
  /// whose locations do not point into its own text, such as bytecode, is printed, and its
  /// locations then point into the print. The lines of an imported model are its layers.
  Source(mlir::ModuleOp program, llvm::MemoryBufferRef file, bool mustShow);
  Source(const Source &) = delete;
  Source &operator=(const Source &) = delete;

  Mention mention(mlir::Location loc) const;
  /// The type of the vector that the op at `loc` gives, or null.
  mlir::VectorType vectorAt(mlir::Location loc) const;

  std::string name;
  std::vector<llvm::StringRef> lines;
  bool listsLayers = false;

private:
  struct Op {
    llvm::StringRef name;
    mlir::VectorType vector;
    unsigned weight = 0;
  };

  bool contains(mlir::Location loc) const;
  bool isImported(mlir::ModuleOp program) const;
  void listLayers(mlir::ModuleOp program);

  std::string printed;
  llvm::DenseMap<mlir::Attribute, Op> ops;
  llvm::StringMap<unsigned> layerLines;
};

} // namespace pleat::explain

#endif // PLEAT_EXPLAIN_SOURCE_H
