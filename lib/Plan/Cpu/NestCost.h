// What a nest costs: the cycles of its instructions, as the core's ports, latencies and registers
// allow, beside those of the bytes that its order of loops brings from each cache.

#ifndef PLEAT_LIB_PLAN_CPU_NESTCOST_H
#define PLEAT_LIB_PLAN_CPU_NESTCOST_H

#include "Plan/Cpu/Nest.h"

namespace pleat::schedule {

class NestCost {
public:
  NestCost(const Planning &planning, const Stage &stage);

  /// Must come before the costs of tiles with the lanes of `tile`.
  void setLanes(const Tile &tile);
  /// `order` has the stage's parallel loops.
  double cycles(const Tile &tile, llvm::ArrayRef<Var> order, int64_t block,
                int64_t streamedRows) const;

  /// In vectors, if the extent is a multiple of `vscale`.
  int64_t extentOf(Var var) const;
  int64_t widestBytes(Var var) const;
  /// Of the elements in memory that the innermost body moves along `var`.
  int64_t narrowestBytes(Var var) const;
  /// The instructions for one point of the innermost body.
  int64_t innerCost() const { return std::max(bodies[0].cost, 1); }
  /// The same with the lanes that are set, and their accesses.
  double countInstructions() const {
    return costTrip(bodies[0], Counts(loops.size(), 1), lane < loops.size(), false).instructions;
  }
  double countBytes() const;

  /// The loop along which some access is contiguous where the lanes are not. May be null.
  Var across = nullptr;

private:
  /// A number for each loop, the parallel ones first.
  using Counts = llvm::SmallVector<int64_t, 8>;

  /// Accesses that differ only by a constant in their addresses.
  struct Walk {
    Buffer *buffer;
    Index base;
    llvm::SmallVector<int64_t, 1> offsets;
    /// In elements. That of a loop in a quotient is an average.
    Counts strides;
    const Node *load;
    /// The loops whose strides are not known. Each copy along them has an address of its own.
    uint64_t unknownStrides = 0;
    /// Whether different points of a tile may meet at one address.
    bool overlaps = false;
    /// Set with the lanes: the instructions for each register, and the same if `across` is
    /// unrolled.
    double cost = 1, transposedCost = 1;
    bool isVector = false;
  };

  /// Either the innermost body, or what is done once for each result of a reduction.
  struct Body {
    /// The cost of the ops that depend on each set of loops: those that need a multiplier, and
    /// others.
    std::map<uint64_t, double> multiplies, arithmetic;
    llvm::SmallVector<Walk> walks;
    int cost = 0;
    /// The loops that a shift's amount depends on. It is a constant where they are unrolled.
    llvm::SmallVector<Var, 1> shifting;
  };

  struct Trip {
    double cycles, instructions, accesses;
  };

  void addWalk(Body &body, const Access &access);
  void describe(Body &body, llvm::ArrayRef<const Node *> roots, bool hasStores);
  void priceWalk(Walk &walk, const Tile &tile);
  Trip costTrip(const Body &body, const Counts &copies, bool isVector, bool isMasked) const;
  Trip costTile(Counts copies, bool isVector, bool isMasked, int64_t streamedRows,
                int64_t together = 1) const;
  double costTraffic(llvm::ArrayRef<Counts> boxes) const;
  size_t positionOf(Var var) const { return llvm::find(loops, var) - loops.begin(); }

  const Planning &planning;
  const Stage &stage;
  llvm::SmallVector<Var> loops;
  Counts extents;
  llvm::SmallVector<const Node *> nodes;
  std::array<Body, 2> bodies;
  bool mayOverlap;
  /// The loops at whose ends a guard fails, as those of padding do.
  uint64_t guarded = 0;
  double chainLatency = 1;

  // Set with the lanes.
  size_t lane = 0;
  int64_t lanes = 1;
  double registersPerValue = 1, registers = 0;
  bool canMask = false, isScalable = false;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_PLAN_CPU_NESTCOST_H
