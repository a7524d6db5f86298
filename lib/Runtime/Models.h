// Reads a model through the importer in Pleat's Python package.

#ifndef PLEAT_RUNTIME_MODELS_H
#define PLEAT_RUNTIME_MODELS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace pleat {

/// The first two are paths of open files that have no other name, and so end with the process.
struct ImportedModel {
  std::string program;
  /// Empty unless they were asked for.
  std::string weights;
  /// The files of the model's external data.
  std::vector<std::string> sources;
};

bool isModel(llvm::StringRef file);

/// Call before starting any thread.
llvm::Expected<ImportedModel> importModel(llvm::StringRef model, bool withWeights);

/// Replaces this process by Python running a `module` of the package, which will use this compiler.
llvm::Error becomePython(llvm::StringRef module, llvm::ArrayRef<char *> arguments);

} // namespace pleat

#endif // PLEAT_RUNTIME_MODELS_H
