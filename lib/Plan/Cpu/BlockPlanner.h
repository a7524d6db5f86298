#ifndef PLEAT_LIB_PLAN_CPU_BLOCKPLANNER_H
#define PLEAT_LIB_PLAN_CPU_BLOCKPLANNER_H

#include "Plan/Cpu/ProductCost.h"

namespace pleat::schedule {

/// Decides the settings of a `Blocking` in turn. A candidate costs what it does with the best of
/// the settings that follow it.
class BlockPlanner {
public:
  BlockPlanner(const Planning &planning, const ProductForm &form, bool mayChooseLayout = false);

  double sketch() const { return model.cycles(complete(complete(first, 0), 0)); }
  Blocking choose(Choices &choices) const;

  ProductCost model;

private:
  enum Step : uint8_t { Left, Right, TileShape, Stores, Ahead, Depth, Columns, Steps };

  llvm::SmallVector<Blocking> vary(const Blocking &now, int step) const;
  Blocking complete(Blocking blocking, int from) const;
  llvm::SmallVector<Var> loopsOf(const Node *factor) const;
  bool mayPackOnce(const Node *factor) const;
  bool mayKeep() const;
  int64_t mostDepth(const Blocking &blocking) const;
  int64_t mostColumns(const Blocking &blocking) const;

  const Planning &planning;
  const ProductForm &form;
  llvm::SmallVector<LeftPacking> lefts{LeftPacking::Interleaved};
  llvm::SmallVector<RightPacking> rights{RightPacking::PerBlock};
  bool mayStoreFromRegisters = false;
  Blocking first;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_BLOCKPLANNER_H
