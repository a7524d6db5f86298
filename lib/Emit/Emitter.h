// Builds the skeleton of a kernel: loops, threads and scratch memory.

#ifndef PLEAT_LIB_EMIT_EMITTER_H
#define PLEAT_LIB_EMIT_EMITTER_H

#include "Formula/IndexBuilder.h"

namespace pleat::schedule {

class ConstantPool;
class Outliner;

/// What threads are to share.
struct Workload {
  /// As known at run time. Too few stay on one thread.
  Index cycles;
  /// More keep the threads level, and fewer repeat less of what each piece does first.
  int64_t piecesPerThread = 4;
};

/// Tells LLVM not to unroll or vectorize an `scf.for`.
void markFinished(mlir::Operation *loop);

/// Blocks that follow each other in one piece and differ only in their last axis.
struct Run {
  /// The block's number along that axis.
  const Atom *position;
  mlir::Value isFirst;
};

/// Memory that is prefetched in step with some work.
struct Stream {
  Buffer *buffer;
  /// Holds the address of the next element to fetch. LLVM keeps it in a register.
  Buffer *cursor;
  /// Elements for each point of the work.
  double pace;
};

/// Emits ops in order, at the builder's insertion point.
class Emitter : public IndexBuilder {
public:
  Emitter(mlir::Operation *before, Program &program, const CodegenOptions &options);

  /// Runs `body` from `begin` up to `end`, carrying values. A single trip needs no loop.
  Values loop(const Index &begin, const Index &end, const Index &step, mlir::ValueRange carried,
              llvm::function_ref<Values(const Index &, mlir::ValueRange)> body);
  void forEachSpan(const Index &extent, const Index &step,
                   llvm::function_ref<void(const Span &)> body);
  /// Branches on `condition`, where null means true. `otherwise` may be left out.
  Values branch(mlir::Value condition, mlir::TypeRange types, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise = nullptr);
  void when(mlir::Value condition, llvm::function_ref<void()> body);

  // See Sharing.cpp. What may change a result must not depend on `usesThreads`.

  /// The most parts that are worth sharing in work of that many cycles, here.
  int64_t mostParts(const Index &cycles) const;
  /// The same as known at run time, up to `most`.
  Index countParts(const Index &cycles, int64_t most);
  bool usesThreads(const Index &cycles) const;
  /// Visits the grid of `axes`, sharing it among threads in contiguous runs.
  void forEachBlock(llvm::ArrayRef<Axis> axes, const Workload &work,
                    llvm::function_ref<void(llvm::ArrayRef<Span>)> body);
  /// The same, but a piece visits its blocks along the last axis as one.
  void forEachStripe(llvm::ArrayRef<Axis> axes, const Workload &work,
                     llvm::function_ref<void(llvm::ArrayRef<Span>)> body);
  void withoutThreads(llvm::function_ref<void()> body);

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
  /// Of the innermost `forEachBlock`. Work that does not mention its position can be kept.
  std::optional<Run> run;
  /// What the tiles of the nests emitted now are to prefetch.
  llvm::SmallVector<Stream, 0> streams;
  /// Null where nothing is computed at compile time.
  ConstantPool *constants = nullptr;
  Outliner *outliner = nullptr;

private:
  Span computed(const Span &span) { return {span.origin, compute(span.size)}; }
  llvm::SmallVector<Span> spansAt(llvm::ArrayRef<Index> positions, llvm::ArrayRef<Axis> axes);
  Indices countBlocks(llvm::ArrayRef<Axis> axes);
  Indices locateBlock(Index block, llvm::ArrayRef<Index> counts);
  /// Gives `body` the first block of a piece, and the one past its last.
  void forEachPiece(const Index &blocks, const Workload &work,
                    llvm::function_ref<void(const Index &, const Index &)> body);

  struct ScratchScope {
    mlir::Operation *marker;
    llvm::SmallVector<Buffer *> buffers;
  };

  /// False within work that is shared already.
  bool mayShare;
  llvm::SmallVector<ScratchScope> scopes;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_EMITTER_H
