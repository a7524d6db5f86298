#ifndef PLEAT_LOAD_LOAD_H
#define PLEAT_LOAD_LOAD_H

#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
class Pass;
} // namespace mlir

namespace pleat {

/// Refuses ops that no stage compiles, lowers affine, compute and abstract ops, inlines functions
/// on tensors, and gives each public function a tagged entry and shape function (see
/// ABI/Signature.h).
void buildLoadPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// `--pleat-no-float`: fails at the first live op or signature that has a floating-point type.
std::unique_ptr<mlir::Pass> createNoFloatPass();

/// Drops transform scripts, and unwraps a program that then lies in one nested module.
void dropTransformScripts(mlir::ModuleOp module);

/// Removes memory spaces, layouts that are not strided, strided allocations and DMA.
mlir::LogicalResult expandMemRefOps(mlir::ModuleOp module);

/// Rewrites the ops and the control flow on tensors that bufferization would refuse.
mlir::LogicalResult expandTensorOps(mlir::ModuleOp module);

/// Masks the lanes of vector transfers that may lie before the start of their memory.
void maskEarlyLanes(mlir::ModuleOp module);

/// Upstream reads a resource only if its numbers fill a power of two of bytes.
void unpackResources(mlir::Operation *op);

/// Rewrites the loops whose last step could overflow.
void keepCountersFromWrapping(mlir::ModuleOp module);

/// Makes `math.fma` of the fused multiply-adds of vectors that the target has no instruction for.
void keepMultiplyAddsFused(mlir::ModuleOp module, const Target &target);

/// Turns the `cf` branches of the regions that use tensors into `scf` ops.
mlir::LogicalResult nestTensorBranches(mlir::ModuleOp module);

/// Inlines the functions on tensors that are small or have one caller.
void inlineTensorFunctions(mlir::ModuleOp module);

bool holdsTensor(mlir::TypeRange types);

/// Makes the entries and shape functions. Only tagged functions stay public.
mlir::LogicalResult prepareExports(mlir::ModuleOp module, const Target &target);

} // namespace pleat

#endif // PLEAT_LOAD_LOAD_H
