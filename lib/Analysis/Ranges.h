// The values that an integer formula can take.

#ifndef PLEAT_LIB_ANALYSIS_RANGES_H
#define PLEAT_LIB_ANALYSIS_RANGES_H

#include "Formula/Stage.h"

#include "llvm/IR/ConstantRange.h"

namespace pleat::schedule {

class IntegerRanges {
public:
  /// `node` has an integer type.
  llvm::ConstantRange operator()(const Node *node);

private:
  llvm::ConstantRange derive(const Node &node);

  llvm::DenseMap<const Node *, llvm::ConstantRange> known;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_RANGES_H
