// Whether a program still gives the right results under other plans.

#ifndef PLEAT_LIB_TUNE_RESULTS_H
#define PLEAT_LIB_TUNE_RESULTS_H

#include "Runtime/Check/Trial.h"
#include "Runtime/Profile.h"

namespace pleat::tune {

struct Mismatch {
  std::string message;
  /// False if another order of summing might explain it.
  bool isCertain = true;
};

/// A plan may reorder sums, so floats need only be near. Where they are not, the interpreter has
/// the last word, if it can run the program in a few seconds.
class Results {
public:
  /// `untuned` has been called once. `source` is the program as it was read.
  Results(Profiler &profiler, mlir::ModuleOp source, Callee &untuned);

  /// `kernel` has been called once.
  std::optional<Mismatch> check(Callee &kernel);

private:
  /// The results, and then the memref arguments.
  llvm::SmallVector<Array *> outputsOf(Callee &kernel) const;
  /// Null if it cannot tell.
  const reference::Outcome *askInterpreter();

  Profiler &profiler;
  mlir::ModuleOp source;
  bool mayRound;
  std::vector<std::string> expected;
  std::optional<reference::Outcome> outcome;
};

} // namespace pleat::tune

#endif // PLEAT_LIB_TUNE_RESULTS_H
