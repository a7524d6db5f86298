// The steps of the lowering to registers, in the order in which they run.

#ifndef PLEAT_REGISTERS_STEPS_H
#define PLEAT_REGISTERS_STEPS_H

#include "pleat/Target/Target.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pleat::registers {

class Signatures;

/// Rewrites masks, prints, scans, outer products and dynamic positions with simpler ops, at a cost
/// that does not depend on the size of a vector. Products that give a matrix stay as they are.
void simplifyOps(mlir::ModuleOp module, const CodegenOptions &options);

/// Runs in order each parallel loop that reduces a scalable or a large vector.
void serializeVectorReductions(mlir::ModuleOp module);

/// Leaves only vectors with at most one scalable dimension, and tags the streaming functions.
mlir::LogicalResult lowerMatrices(mlir::ModuleOp module, const CodegenOptions &options);

/// Leaves only transfers on memrefs of scalars that are in bounds, repeat nothing, and have their
/// dimensions in the order of memory.
mlir::LogicalResult simplifyAccesses(mlir::ModuleOp module);

/// Cuts each vector that has one scalable dimension into 1-D vectors of the sizes that LLVM takes.
/// The later steps leave those alone.
mlir::LogicalResult lowerScalableVectors(mlir::ModuleOp module, const CodegenOptions &options);

/// Keeps each large vector in memory, and turns its ops into loops over small tiles.
mlir::LogicalResult spillLargeVectors(mlir::ModuleOp module, const Signatures &signatures,
                                      const CodegenOptions &options);

/// Rewrites contractions and reductions with views, elementwise ops and reductions of a register.
void expandReductions(mlir::ModuleOp module, const CodegenOptions &options);

/// Cuts masked and indexed accesses, and bit casts, into ops on single registers.
void splitIntoRegisters(mlir::ModuleOp module, const Target &target);

/// Makes each access of elements such as i1 or i4 one of whole bytes.
void widenNarrowAccesses(mlir::Operation *root);

/// Chooses layouts, and shows them as `registers.relayout` ops.
void showLayouts(mlir::ModuleOp module, const Signatures &signatures, const Target &target);

/// Chooses layouts, and replaces every vector by its registers.
void emitRegisters(mlir::ModuleOp module, const Signatures &signatures,
                   const CodegenOptions &options);

//===--- Shared by the steps ---===//

/// A contraction with more products than this is computed in loops.
constexpr int64_t kMaxUnrolledProducts = 4096;

/// Builds what `op` computes under `mask`, which may be null.
mlir::Value expandContraction(mlir::OpBuilder &builder, mlir::vector::ContractionOp op,
                              mlir::Value mask, const CodegenOptions &options);

/// Replaces `op`, and a `vector.mask` around it, by elementwise ops.
void expandOuterProduct(mlir::vector::OuterProductOp op);

/// Makes each parallel loop read from memory the scalable vectors that its threads share.
void shareScalableVectors(mlir::ModuleOp module);

/// How many elements, for each unit of vscale, `type` takes as an element of a memref.
int64_t countStoredElements(mlir::VectorType type);

/// Gives each memref of scalable vectors elements of that size which LLVM takes. Loads and stores
/// must have been simplified.
mlir::LogicalResult flattenScalableElements(mlir::ModuleOp module);

/// Moves each of `floating` down to its first use in its block, and erases those that have none.
/// Loads and shuffles then occupy a register for the shortest time.
void sinkToFirstUse(mlir::Operation *root, const llvm::DenseSet<mlir::Operation *> &floating);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_STEPS_H
