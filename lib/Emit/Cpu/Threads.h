// How a kernel's blocks are shared among threads. The blocks, and so the results, follow from the
// sizes alone. Only how they are gathered into pieces depends on the threads, which are counted at
// run time. A piece is a series of consecutive blocks with scratch memory of its own, and any
// thread may claim it.

#ifndef PLEAT_LIB_EMIT_CPU_THREADS_H
#define PLEAT_LIB_EMIT_CPU_THREADS_H

#include "Emit/Emitter.h"
#include "Plan/Cpu/Planning.h"

namespace pleat::schedule {

bool usesThreads(const Emitter &emitter, const Workload &work);

/// Visits the grid of `axes`. `body` gets each block's number along each, and a test that holds
/// where the piece's previous block differed in more than the last number.
void forEachBlock(Emitter &emitter, llvm::ArrayRef<Axis> axes, const Workload &work,
                  llvm::function_ref<void(llvm::ArrayRef<Index>, mlir::Value)> body);

/// The same, but a piece visits its blocks along the last axis as one.
void forEachStripe(Emitter &emitter, llvm::ArrayRef<Axis> axes, const Workload &work,
                   llvm::function_ref<void(llvm::ArrayRef<Span>)> body);

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CPU_THREADS_H
