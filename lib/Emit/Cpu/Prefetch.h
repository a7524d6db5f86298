// Asks for memory before it is needed, where the hardware's prefetchers would not.
//
// They follow a stream only while it is being read. So a block that first loads and then computes
// leaves the memory idle most of the time, unless its arithmetic fetches the next block on the way.

#ifndef PLEAT_LIB_EMIT_CPU_PREFETCH_H
#define PLEAT_LIB_EMIT_CPU_PREFETCH_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Product.h"
#include "Plan/Cpu/TilePlan.h"

namespace pleat::schedule {

/// Blocks of `step` points along a loop. `origin` gives that loop and those around it.
struct Sweep {
  Var along;
  int64_t step;
  Substitution origin;
  /// The points of work in one block.
  int64_t work;
};

/// Adds a stream for each large buffer of `accesses` in which the next block follows this one.
void streamNextBlock(Emitter &emitter, llvm::ArrayRef<Access> accesses, const Sweep &sweep,
                     llvm::SmallVectorImpl<Stream> &streams);

/// One depth block of a product, at one point of its batch.
struct ProductBlock {
  const Product &product;
  const Blocking &blocks;
  const Substitution &batch;
  llvm::ArrayRef<Var> depth;
};

/// The next block of a constant, or the next of a batch of small factors. This block's right factor
/// starts at `packed`, and serves so many `rows`.
llvm::SmallVector<Stream, 0> streamNextRight(Emitter &emitter, const ProductBlock &block,
                                             Packing packing, const Access &packed, int64_t rows);

/// Adds the rows of the left factor and of the result that follow the strip at `origin`.
void streamNextStrip(Emitter &emitter, const ProductBlock &block, const Index &origin,
                     llvm::SmallVectorImpl<Stream> &streams);

/// Fetches the share of so many points.
void advanceStreams(Emitter &emitter, llvm::ArrayRef<Stream> streams, int64_t points);

/// How many elements ahead the stores to each large buffer are to be fetched.
using StoreLeads = llvm::SmallDenseMap<Buffer *, Index, 2>;

StoreLeads chooseStoreLeads(Emitter &emitter, const Stage &stage, const TilePlan &plan);

/// Fetches the lines that lie so far past those that `tile` stores to.
void prefetchStores(Emitter &emitter, const Stage &tile, const StoreLeads &leads);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_PREFETCH_H
