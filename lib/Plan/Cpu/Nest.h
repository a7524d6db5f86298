// Plans a stage as a nest of loops around a register tile: the method that suits any stage.

#ifndef PLEAT_LIB_PLAN_CPU_NEST_H
#define PLEAT_LIB_PLAN_CPU_NEST_H

#include "Analysis/Multiplies.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

/// Which loop runs across the lanes, and which are unrolled.
struct Tile {
  /// Null for scalar code.
  Var lane = nullptr;
  int64_t lanes = 1;
  std::map<Var, int64_t> unroll;
  /// `vscale` if the vectors are scalable: they then have that many times `lanes`.
  Index scale = 1;
  /// If set, the copies along this loop add up their lanes together, which leaves one vector.
  Var together = nullptr;
  /// Whether those of some tile do. All must then add in the same order.
  bool halvesSums = false;
  /// If set, the lanes' products go through this, which leaves fewer and wider sums.
  const MultiplyInstruction *dot = nullptr;
  /// How it takes each of the products that a point adds.
  llvm::SmallVector<Multiply, 2> products;

  int64_t copiesOf(Var var) const { return unroll.contains(var) ? unroll.at(var) : 1; }
  /// The lanes of an accumulator.
  int64_t countSums() const { return dot ? lanes / dot->countFields() : lanes; }
  bool isScalable() const { return scale != 1; }
  /// The points of `var` in one value, and in the whole tile.
  Index widthOf(Var var) const { return var == lane ? scale * lanes : 1; }
  Index spanOf(Var var) const { return widthOf(var) * copiesOf(var); }
  /// The least that `spanOf` can be.
  int64_t sizeOf(Var var) const { return (var == lane ? lanes : 1) * copiesOf(var); }
};

/// How many elements ahead the stores to each large buffer are fetched.
using StoreLeads = std::map<Buffer *, Index>;

struct Nest {
  /// With its loops in their order.
  Stage stage;
  Tile tile;
  /// If not 0, the lanes' loop is cut into blocks of so many points, which the others run through.
  int64_t block = 0;
  /// If not 0, a block's accumulators lie in cache, and take in so many rows at a time.
  int64_t streamedRows = 0;
  StoreLeads leads;
  /// What threads share: some of the outer loops, or that of the lanes.
  llvm::SmallVector<Var> sharedLoops;
  Workload work;
  double cycles = 0;
};

Nest planNest(const Planning &planning, Stage stage, Choices &choices);

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_NEST_H
