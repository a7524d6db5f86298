// Connects a program's weights with Support/Weights.c.

#ifndef PLEAT_BACKEND_WEIGHTS_H
#define PLEAT_BACKEND_WEIGHTS_H

#include "Backend/Backend.h"
#include "Backend/Wrappers.h"
#include "Weights/Layout.h"

namespace pleat {

/// Each function is called once, in this order.
class WeightLinker {
public:
  /// Has the code find its weights in the block that is loaded.
  WeightLinker(mlir::ModuleOp source, llvm::Module &module, const Version &version);

  /// Lets the steps be called, and the exported functions only while there are weights.
  llvm::Error addAdapters(llvm::ArrayRef<Adapters> exported, const FallibleVariants &variants);

  /// Runs after LLVM's optimizer.
  void addTable();

  Parameters parameters;

private:
  llvm::Module &module;
  const Version &version;
  weights::Layout layout;
  /// Each step's signature and its function, which later gives way to its adapter.
  std::map<int64_t, std::pair<Signature, llvm::Function *>> steps;
};

} // namespace pleat

#endif // PLEAT_BACKEND_WEIGHTS_H
