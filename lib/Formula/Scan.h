// A scan, such as a cumulative sum, is a loop in which each step needs the one before.

#ifndef PLEAT_LIB_FORMULA_SCAN_H
#define PLEAT_LIB_FORMULA_SCAN_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// For each point of `rows`: start the accumulators and make the stores `before`; at each point of
/// `along`, update them and make the stores `during`; then make the stores `after`. Each of these
/// steps loads before it stores, and sees the accumulators as the step before left them.
struct Scan {
  llvm::SmallVector<Var> rows;
  Var along = nullptr;
  llvm::SmallVector<Accumulator, 1> accumulators;
  llvm::SmallVector<Store, 1> before, during, after;

  /// Its loops and formulas, for the analyses that take a stage.
  Stage asStage() const {
    Stage stage{rows, {along}, accumulators, during, /*reorderable=*/false};
    stage.stores.append(before);
    stage.stores.append(after);
    return stage;
  }
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_SCAN_H
