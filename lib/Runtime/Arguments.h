#ifndef PLEAT_RUNTIME_ARGUMENTS_H
#define PLEAT_RUNTIME_ARGUMENTS_H

#include "Runtime/Array.h"
#include "Runtime/Commands.h"

namespace pleat {

/// Reads one `.npy` file for each argument of `function`, and checks that they suit it. Each of
/// `inputs` is the path for the next argument, or `NAME=PATH`.
llvm::Expected<std::vector<Array>> readArguments(const Signature &function,
                                                 llvm::ArrayRef<std::string> inputs);

/// Floats are from -1 to 1, and integers from 0 to 3, or to 1 in an argument with a name, which may
/// index a table of two rows. They are the same on every run.
struct Drawing {
  /// Of a dimension that nothing settles, unless it is a model's batch.
  int64_t dynamicSize;
  /// Whether the floats are whole numbers from -3 to 3 instead.
  bool areWhole = false;
  /// Whether to say which sizes were guessed.
  bool notesSizes = false;
};

/// Reads the request's inputs. If it has none, or names some, the other arguments are random.
llvm::Expected<std::vector<Array>> completeArguments(const Request &request,
                                                     const Signature &function,
                                                     mlir::ModuleOp program, Drawing drawing);

} // namespace pleat

#endif // PLEAT_RUNTIME_ARGUMENTS_H
