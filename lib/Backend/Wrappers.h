// The symbols of docs/reference/calling-convention.md. They are mostly data, which Support/Calls.c
// reads, so that they add little to the time that a function takes to compile.

#ifndef PLEAT_BACKEND_WRAPPERS_H
#define PLEAT_BACKEND_WRAPPERS_H

#include "Backend/Steps.h"

namespace pleat {

/// An exported function as the support routines call it; see `support::FunctionRow`.
struct Adapters {
  llvm::Function *run;
  /// Null where there is no shape function.
  llvm::Function *findShapes;
};

/// Defines what is optimized with the program: the adapters and, if asked, the bare `f`.
llvm::Expected<Adapters> addAdapters(const Signature &signature, llvm::Function *entry,
                                     llvm::Function *shapes, const FallibleVariants &variants,
                                     bool withBareSymbol);

/// Defines `pleat_f` and the symbols beside it. Runs after LLVM's optimizer.
llvm::Error addWrappers(llvm::Module &module, llvm::ArrayRef<Signature> signatures,
                        llvm::ArrayRef<Adapters> adapters, bool hasWeights);

} // namespace pleat

#endif // PLEAT_BACKEND_WRAPPERS_H
