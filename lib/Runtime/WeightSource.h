// Where the commands get a program's parameters, and what they do with them; see
// docs/reference/weights.md.

#ifndef PLEAT_RUNTIME_WEIGHTSOURCE_H
#define PLEAT_RUNTIME_WEIGHTSOURCE_H

#include "Driver/Compiler.h"
#include "Runtime/Safetensors.h"

namespace pleat {

/// What `compile` adds to the name of its output, for the file of its weights.
constexpr const char *kWeightsSuffix = ".weights";

/// The types of `pleat_f_prepare` and `pleat_f_save`.
using FetchParameter = int(void *, int64_t, const char *, void *);
using PrepareWeights = int(FetchParameter *, void *);
using SaveWeights = int(int, FetchParameter *, void *);

class WeightSource {
public:
  /// Has no parameter, or with `draws`, random ones that depend only on their names and types.
  explicit WeightSource(bool draws) : draws(draws) {}

  /// Takes the parameters from safetensors.
  llvm::Error open(llvm::StringRef file);

  /// Lists each of `parameters` that is missing, or has another type or shape.
  llvm::Error check(llvm::ArrayRef<Parameter> parameters) const;

  /// `parameter` has passed `check`.
  llvm::Error read(const Parameter &parameter, char *data) const;

  /// Calls a function's `pleat_f_prepare`, whose `pleat_f_error` is `explain`.
  llvm::Error feed(const Parameters &parameters, PrepareWeights *prepare,
                   const char *(*explain)()) const;

  /// Writes the file that the code of `artifact` loads. The weights in it are prepared if this
  /// machine can run that code.
  llvm::Error writeFile(const Artifact &artifact, Format format, const Target &target,
                        int descriptor) const;
  /// The same, with the parameters as they are.
  llvm::Error writeUnprepared(const Parameters &parameters, int descriptor) const;

  /// Gives each parameter that `program` uses its data as a value, and lists what it had before.
  using Replaced = llvm::SmallVector<std::pair<mlir::Operation *, mlir::Attribute>>;
  llvm::Expected<Replaced> embed(mlir::ModuleOp program);
  static void restore(const Replaced &replaced);

private:
  struct Transfer;

  bool draws;
  std::string path;
  llvm::StringMap<StoredTensor> tensors;
  /// By the parameter's name.
  llvm::StringMap<mlir::Attribute> embedded;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_WEIGHTSOURCE_H
