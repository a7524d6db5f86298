// Emits the prefetches that a plan asks for.

#ifndef PLEAT_LIB_EMIT_CPU_PREFETCH_H
#define PLEAT_LIB_EMIT_CPU_PREFETCH_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Prefetching.h"

namespace pleat::schedule {

enum class Cache : uint8_t { Second = 2, First = 3 };

void prefetchLine(Emitter &emitter, const Buffer &buffer, const Index &address, Cache into);

/// Starts each of `prefetches`, at the point `origin` of the loops around it.
void startStreams(Emitter &emitter, llvm::ArrayRef<Prefetch> prefetches, const Substitution &origin,
                  llvm::SmallVectorImpl<Stream> &streams);

/// Fetches the share of so many points.
void advanceStreams(Emitter &emitter, llvm::ArrayRef<Stream> streams, int64_t points);

/// Fetches the lines that lie so far past those that `tile` stores to.
void prefetchStores(Emitter &emitter, const Stage &tile, const StoreLeads &leads);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_PREFETCH_H
