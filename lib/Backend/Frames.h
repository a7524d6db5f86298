#ifndef PLEAT_BACKEND_FRAMES_H
#define PLEAT_BACKEND_FRAMES_H

#include "llvm/ADT/DenseMap.h"

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace pleat {

/// The stack that optimized functions take without asking for it; Stack.cpp has the rest ask.
class Frames {
public:
  struct Need {
    /// Of the deepest chain of calls that goes round no recursion.
    int64_t bytes = 0;
    bool asksForMore = false;

    void include(const Need &other) {
      bytes = std::max(bytes, other.bytes);
      asksForMore |= other.asksForMore;
    }
  };

  Need needOf(const llvm::Function &function);

  /// Tells Support/Stack.c the greatest need of any function that asks for more.
  void describeAll(llvm::Module &module);

private:
  llvm::DenseMap<const llvm::Function *, Need> needs;
};

} // namespace pleat

#endif // PLEAT_BACKEND_FRAMES_H
