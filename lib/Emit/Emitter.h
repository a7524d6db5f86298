// Builds the skeleton of a kernel: loops, branches and scratch memory.

#ifndef PLEAT_LIB_EMIT_EMITTER_H
#define PLEAT_LIB_EMIT_EMITTER_H

#include "Formula/IndexBuilder.h"

namespace pleat {
struct PlanMemory;
} // namespace pleat

namespace pleat::schedule {

class ConstantPool;
class Outliner;

/// Tells LLVM not to unroll or vectorize an `scf.for`.
void markFinished(mlir::Operation *loop);

/// Memory that is prefetched in step with some work.
struct Stream {
  Buffer *buffer;
  /// Holds the address of the next element to fetch. LLVM keeps it in a register.
  Buffer *cursor;
  /// Elements for each point of the work.
  double pace;
  Index rounds;
};

/// Emits ops in order, at the builder's insertion point.
class Emitter : public IndexBuilder {
public:
  using IndexBuilder::IndexBuilder;

  /// Runs `body` from `begin` up to `end`, carrying values. A single trip needs no loop.
  Values loop(const Index &begin, const Index &end, const Index &step, mlir::ValueRange carried,
              llvm::function_ref<Values(const Index &, mlir::ValueRange)> body);
  /// The step of `axis` that starts at `origin`.
  Span spanAt(const Index &origin, const Axis &axis);
  void forEachSpan(const Index &extent, const Index &step,
                   llvm::function_ref<void(const Span &)> body);
  /// Branches on `condition`, where null means true. `otherwise` may be left out.
  Values branch(mlir::Value condition, mlir::TypeRange types, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise = nullptr);
  void when(mlir::Value condition, llvm::function_ref<void()> body);

  /// Allocates here, until `release`.
  void allocate(Buffer &buffer);
  void release(Buffer &buffer);
  /// Allocates once for the whole kernel or piece. The shape must not depend on its loops.
  void allocateScratch(Buffer &buffer);
  /// Computes a size where `allocateScratch` can use it.
  Index computeForScratch(llvm::function_ref<Index()> size);
  Buffer *makeScratch(mlir::Type element, llvm::ArrayRef<Index> shape);

  /// Emits `body` as the one block of `region`, whose values are forgotten afterwards.
  void withOwnValues(mlir::Region &region, llvm::function_ref<void()> body);

  /// Runs `body` with a scope of its own for scratch memory.
  void withScratchScope(llvm::function_ref<void()> body);

  /// Whether LLVM may unroll and vectorize the loops emitted now.
  bool leaveLoopsToLLVM = false;
  /// Holds in the first of the tiles that may keep a packed factor.
  mlir::Value isFirstTile;
  /// What the tiles of the nests emitted now are to prefetch.
  llvm::SmallVector<Stream, 0> streams;
  /// Null where nothing is computed at compile time.
  ConstantPool *constants = nullptr;
  Outliner *outliner = nullptr;
  PlanMemory *plans = nullptr;

private:
  struct ScratchScope {
    mlir::Operation *marker;
    llvm::SmallVector<Buffer *> buffers;
  };

  llvm::SmallVector<ScratchScope> scopes;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_EMITTER_H
