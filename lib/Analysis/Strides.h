// How the loops of a stage move through memory.

#ifndef PLEAT_LIB_ANALYSIS_STRIDES_H
#define PLEAT_LIB_ANALYSIS_STRIDES_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// A load or a store, as far as its place in memory goes.
struct AccessPattern {
  mlir::Type element;
  Index address;

  /// The elements from one point of `var` to the next. `kNoStride` if it stays in place.
  int64_t strideOf(Program &program, Var var) const;
  /// The loop of least stride, or null if it depends on none.
  Var fastestOf(Program &program, llvm::ArrayRef<Var> loops) const;
  /// Slowest first.
  llvm::SmallVector<Var> sort(Program &program, llvm::ArrayRef<Var> loops) const;

  static constexpr int64_t kNoStride = Range::kUnbounded;
};

AccessPattern patternOf(Program &program, const Store &store);

/// The load under `roots` that reads the most memory.
AccessPattern largestLoad(Program &program, llvm::ArrayRef<const Node *> roots);

/// The one of `loops` along which the largest source of `stage` is contiguous, if there is one.
Var followSources(Program &program, const Stage &stage, llvm::ArrayRef<Var> loops);

/// The share of `loads` that is left if `copies` neighbouring points of `var` are computed at once.
double shareOfLoads(Program &program, llvm::ArrayRef<Access> loads, Var var, int64_t copies);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_STRIDES_H
