// The straight-line code of one invocation.
//
// A device has vector accesses only at aligned addresses. So each access is taken apart into its
// elements, and the elements that share an aligned vector in memory are moved together. One rule
// then covers contiguous, interleaved, shifted and transposed accesses.

#ifndef PLEAT_LIB_EMIT_GPU_INVOCATION_H
#define PLEAT_LIB_EMIT_GPU_INVOCATION_H

#include "Emit/Emitter.h"
#include "Plan/Gpu/Tiling.h"

namespace pleat::schedule::grid {

using Stores = llvm::SmallVector<Store, 1>;

/// Where formulas are evaluated.
struct Point {
  Substitution position;
  /// For each loop that may have run past its end, the test that it has not.
  llvm::SmallVector<std::pair<Var, Index>, 2> bounds;
  /// Where these fail, the position is a valid stand-in, and its results are dropped.
  Guards wanted;
  /// The nodes whose values are at hand.
  llvm::DenseMap<const Node *, const Node *> values;

  Guards getGuards() const;
  void bind(llvm::ArrayRef<Accumulator> accumulators, llvm::ArrayRef<const Node *> state);
};

/// Joins points of different loops.
Point operator+(Point left, const Point &right);

Nodes instantiate(Program &program, llvm::ArrayRef<const Node *> formulas, const Point &point);
Stores instantiate(Program &program, llvm::ArrayRef<Store> stores, const Point &point);

/// The copies of tile `number`, in the order of the loops.
llvm::SmallVector<Point, 1> pointsOf(Emitter &emitter, const Tiling &tiling, const Index &number,
                                     Var lane);
/// The same, for a number that may be past the last tile.
llvm::SmallVector<Point, 1> pointsNear(Emitter &emitter, const Tiling &tiling, const Index &number,
                                       Var lane);

/// Null for one lane.
Var makeLane(Program &program, int64_t lanes);

/// Vectors stand for values across `lane`.
Nodes knownNodes(Program &program, mlir::ValueRange values, Var lane);

/// A scalar for each lane of `value`, which may be one itself.
Nodes splitLanes(Emitter &emitter, mlir::Value value);

/// Loads each address once. So it must not outlive a block, or a store to what it has loaded.
class Invocation {
public:
  explicit Invocation(Emitter &emitter) : emitter(emitter), program(emitter.program) {}

  /// As in Evaluator.h.
  Values evaluate(Var lane, llvm::ArrayRef<const Node *> roots);
  void store(Var lane, llvm::ArrayRef<Store> stores);

private:
  /// A scalar, or one lane of a vector.
  struct Source {
    mlir::Value value;
    int64_t lane = 0;
  };
  struct Element {
    Buffer *buffer;
    Index address;
    Guards guards;
    Source source;
  };
  /// Elements that lie in one aligned vector, or at one address.
  struct Chunk {
    Index start;
    int64_t width;
    llvm::SmallVector<Element *, kLanes> elements;
  };

  static std::vector<Chunk> gather(llvm::MutableArrayRef<Element> elements, bool needsWhole);
  void appendElements(std::vector<Element> &all, const Element &whole, Var lane);
  std::vector<Element> elementsOf(const Node &load, Var lane);
  mlir::Value scalarOf(Source source);
  mlir::Value assemble(llvm::ArrayRef<Source> sources);
  mlir::Value load(const Chunk &chunk);
  void store(const Chunk &chunk);

  Emitter &emitter;
  Program &program;
  std::map<std::tuple<Buffer *, Index, int64_t, std::vector<Guards>>, mlir::Value> loaded;
};

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_INVOCATION_H
