// Numbers the tiles of a set of loops, so that neighbouring numbers touch neighbouring memory.

#ifndef PLEAT_LIB_EMIT_GPU_TILING_H
#define PLEAT_LIB_EMIT_GPU_TILING_H

#include "Emit/Gpu/Invocation.h"

namespace pleat::schedule::grid {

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
  int64_t countCopies() const;
  Index countTiles(Program &program) const;
  int64_t estimateTiles() const;
  /// Such as `3 x 4 lanes`.
  std::string describe() const;
  /// The copies of tile `number`, in the order of the loops.
  llvm::SmallVector<Point, 1> pointsOf(Emitter &emitter, const Index &number, Var lane) const;
  /// The same, for a number that may be past the last tile.
  llvm::SmallVector<Point, 1> pointsNear(Emitter &emitter, const Index &number, Var lane) const;
};

/// An access, as far as its place in memory goes.
struct Stream {
  mlir::Type element;
  Index address;

  /// The elements from one point of `var` to the next. `kNoStride` if it stays in place.
  int64_t strideOf(Program &program, Var var) const;
  /// The loop of least stride, or null if it depends on none.
  Var fastestOf(Program &program, llvm::ArrayRef<Var> loops) const;
  /// Slowest first.
  llvm::SmallVector<Var> sort(Program &program, llvm::ArrayRef<Var> loops) const;
  /// Whether four points of `var` lie in aligned vectors, whatever those of `unrolled` add.
  bool isAlignedAlong(Program &program, Var var, llvm::ArrayRef<Var> unrolled = {}) const;

  static constexpr int64_t kNoStride = Range::kUnbounded;
};

Stream streamOf(Program &program, const Store &store);

/// The load under `roots` that reads the most memory.
Stream largestLoad(Program &program, llvm::ArrayRef<const Node *> roots);

/// Tiles that follow `stream`, and move it in vectors if `stages` allow.
Tiling tileAlong(Program &program, llvm::ArrayRef<Var> loops, const Stream &stream,
                 llvm::ArrayRef<Stage> stages);

/// Adds copies along the loop whose neighbouring points share most of the loads under `roots`, if
/// `fewestTiles` remain.
void shareLoads(Program &program, Tiling &tiling, llvm::ArrayRef<const Node *> roots,
                int64_t fewestTiles);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_TILING_H
