// Finds memory to ask for before it is needed, where the hardware's prefetchers would not.
//
// They follow a stream only while it is being read. So a block that first loads and then computes
// leaves the memory idle most of the time, unless its arithmetic fetches the next block on the way.

#ifndef PLEAT_LIB_PLAN_CPU_PREFETCHING_H
#define PLEAT_LIB_PLAN_CPU_PREFETCHING_H

#include "Plan/Cpu/Nest.h"

namespace pleat::schedule {

/// No tile asks for more cache lines of one buffer.
constexpr int64_t kMaxTileLines = 32;

/// Blocks of `step` points along a loop.
struct Blocks {
  Var along;
  int64_t step;
  /// That loop and those around it.
  llvm::SmallVector<Var> outer;
  /// The points of work in one block.
  int64_t work;
};

/// Adds each large buffer of `accesses` in which the next block follows this one.
void findNextBlock(const Planning &planning, llvm::ArrayRef<Access> accesses, const Blocks &blocks,
                   llvm::SmallVectorImpl<Prefetch> &found);

/// The large buffers in which the results of a sum load or store a run along `column` for each
/// `row`.
llvm::SmallVector<Prefetch, 0> findResultLines(const Planning &planning, const Stage &stage,
                                               Var row, Var column);

StoreLeads findStoreLeads(const Planning &planning, const Stage &stage, const Tile &tile);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_PREFETCHING_H
