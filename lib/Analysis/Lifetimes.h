// Which stages first and last use each temporary.

#ifndef PLEAT_LIB_ANALYSIS_LIFETIMES_H
#define PLEAT_LIB_ANALYSIS_LIFETIMES_H

#include "Formula/Stage.h"

#include "llvm/ADT/MapVector.h"

namespace pleat::schedule {

/// The temporaries that a part of the program touches.
struct Temporaries {
  /// Those that no other part uses, and of the rest, those that it is the first or the last to use.
  llvm::SmallVector<Buffer *> local, starting, ending;
};

class Lifetimes {
public:
  /// Each `part` below must be a slice of `stages`. Other stages use `foreign` too.
  explicit Lifetimes(llvm::ArrayRef<Stage> stages, llvm::ArrayRef<Buffer *> foreign = {});

  bool isLocal(Buffer *buffer, llvm::ArrayRef<Stage> part) const;
  Temporaries usedBy(llvm::ArrayRef<Stage> part) const;

private:
  llvm::DenseMap<Buffer *, std::pair<const Stage *, const Stage *>> lives;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_LIFETIMES_H
