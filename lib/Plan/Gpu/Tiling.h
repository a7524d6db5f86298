// Which points of a set of loops an invocation takes at once, and in which order tiles are
// numbered.

#ifndef PLEAT_LIB_PLAN_GPU_TILING_H
#define PLEAT_LIB_PLAN_GPU_TILING_H

#include "Analysis/Strides.h"
#include "Plan/Gpu/Planner.h"

namespace pleat::schedule::grid {

/// The lanes of the widest vector.
constexpr int64_t kLanes = 4;

struct Tiling {
  /// Slowest first.
  llvm::SmallVector<Var> loops;
  /// The loop that runs across the lanes of a tile, if it has several.
  Var along = nullptr;
  int64_t lanes = 1;
  /// How often a tile's formulas are repeated along each loop.
  std::map<Var, int64_t> copies;
  /// Blocks of this many tiles along each of these loops are numbered in one run. Slowest first.
  llvm::SmallVector<std::pair<Var, int64_t>, 2> block;

  int64_t copiesOf(Var var) const { return copies.contains(var) ? copies.at(var) : 1; }
  int64_t widthOf(Var var) const { return var == along ? lanes : 1; }
  int64_t sizeOf(Var var) const { return copiesOf(var) * widthOf(var); }
  /// The points of `var` that one block of tiles covers.
  int64_t spanOf(Var var) const;
  int64_t countCopies() const;
  Index countTiles(Program &program) const;
  int64_t estimateTiles() const;

  /// One place of a tile's number.
  struct Digit {
    Var var;
    Index count;
    int64_t step;
  };
  llvm::SmallVector<Digit> getDigits(Program &program) const;
};

Index countPoints(Program &program, llvm::ArrayRef<Var> loops);

/// The elements in the widest aligned vector that `address` is known to lie at a fixed place in.
int64_t vectorWidthAt(mlir::Type element, const Index &address);

/// Whether four points of `var` lie in aligned vectors, whatever those of `unrolled` add.
bool isAlignedAlong(Program &program, const AccessPattern &access, Var var,
                    llvm::ArrayRef<Var> unrolled = {});

/// Tiles that follow `access`, and move it in vectors if `stages` allow.
Tiling tileAlong(Program &program, llvm::ArrayRef<Var> loops, const AccessPattern &access,
                 llvm::ArrayRef<Stage> stages);

/// Adds copies along the loop whose neighbouring points share most of the loads under `roots`, if
/// `fewestTiles` remain.
void shareLoads(Program &program, Tiling &tiling, llvm::ArrayRef<const Node *> roots,
                int64_t fewestTiles);

/// What a plan may change in a tiling.
struct TilingRules {
  /// Goes before the names of the settings.
  llvm::StringRef prefix;
  /// In the source's order, which is that of the lists in a plan.
  llvm::ArrayRef<Var> loops;
  /// What a tile computes.
  llvm::ArrayRef<Stage> stages;
  bool keepsOrder = false, allowsLanes = true;
};

/// Asks for the order, the lanes and the copies, of which those of `suggested` rank first.
Tiling pickTiling(const Planner &planner, const TilingRules &rules, Tiling suggested);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_TILING_H
