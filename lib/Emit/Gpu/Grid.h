// Distributes stages and loops over the workgroups and invocations of a GPU.

#ifndef PLEAT_LIB_EMIT_GPU_GRID_H
#define PLEAT_LIB_EMIT_GPU_GRID_H

#include "Emit/Emitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace pleat::schedule::grid {

void insertDependencies(mlir::DialectRegistry &registry);

/// Emits the program's stages as `gpu.launch` ops, and gives the temporaries memory. Inside a loop
/// that will be launched itself, they become plain loops. Fails if a given plan is illegal.
mlir::LogicalResult emitProgram(Emitter &emitter);

/// Gives the `scf.parallel` loops under `root` all the iterations that they can have, and moves
/// their reductions into linalg ops.
void exposeParallelLoops(mlir::Operation *root);

/// Whether the iterations of `loop` should be invocations. If not, the host runs it, and the ops in
/// its body are launched.
bool deservesInvocations(mlir::scf::ParallelOp loop);

/// Whether `op`, which is no plain formula, may still visit its parallel points in any order.
bool hasIndependentPoints(mlir::linalg::LinalgOp op);

/// Replaces each `scf.parallel` under `root`, none of which is inside another, by a launch.
void launchParallelLoops(mlir::Operation *root, const CodegenOptions &options);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_GRID_H
