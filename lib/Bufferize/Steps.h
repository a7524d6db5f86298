// The steps of the `bufferize` stage, in their order, and what they share.

#ifndef PLEAT_BUFFERIZE_STEPS_H
#define PLEAT_BUFFERIZE_STEPS_H

#include "Support/FoldingBuilder.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"

namespace pleat::bufferize {

struct Sharing;

inline bool isTensor(mlir::Value value) { return llvm::isa<mlir::TensorType>(value.getType()); }
bool isKernel(mlir::Operation *op);
/// The ops below `root` but not in the body of a kernel, inner ones first.
llvm::SmallVector<mlir::Operation *> outsideKernels(mlir::Operation *root);
bool dropsOnlyUnitDims(mlir::tensor::CollapseShapeOp op);

/// Leaves only tensor ops that read, view or update a tensor, or make one that is constant or
/// undefined. Fails at one that cannot be spelled so.
mlir::LogicalResult reduceTensorOps(mlir::ModuleOp module);

/// Gives `bufferization.to_buffer` memory of its own if the program may change or keep it. Any
/// other is a view, and an op for which `isEndOfView` holds uses the tensor and the view after its
/// last use.
mlir::LogicalResult separateBuffers(mlir::ModuleOp module, mlir::SymbolTable &symbols);
bool isEndOfView(mlir::Operation *op);
bool needsDenseSource(mlir::bufferization::ToBufferOp op);

/// Passes an entry's results, and its scalar and vector arguments, through memrefs. Stores the
/// new value of each state in its place. Gives the number of arguments that it has added.
unsigned passOperandsInMemory(mlir::func::FuncOp entry, mlir::SymbolTable &symbols);

/// Frees those of `memrefs` that were allocated as `maker` ran, which is an entry or gives them.
void freeIfMadeIn(FoldingBuilder &b, mlir::ValueRange memrefs, mlir::Operation *maker,
                  mlir::SymbolTable &symbols);
/// Whether the memref of `allocation` may reach external code, or become a raw pointer.
bool isExposed(mlir::Operation *allocation, mlir::SymbolTable &symbols);

/// Frees the memrefs that the program allocates and then forgets, as front ends do with those that
/// they make tensors of.
void freeForgottenBuffers(mlir::ModuleOp module, mlir::SymbolTable &symbols);

/// Lets what is going to be inserted into a tensor, or stored, start as that part of its memory.
void forwardDestinations(mlir::ModuleOp module);

/// The ops that manage the memory of tensors, as opposed to the program's own.
struct TensorBuffers {
  llvm::DenseSet<mlir::Operation *> allocations;
  llvm::SmallVector<mlir::memref::DeallocOp> frees;
};

/// Replaces tensors by memrefs, and decides nothing.
TensorBuffers rewriteToMemrefs(mlir::ModuleOp module, const Sharing &sharing, int64_t alignment);

/// Lets a loop that fills a new buffer and frees an old one in each trip use that one in the next.
void recycleCarriedBuffers(const TensorBuffers &buffers);

/// Checks the sizes of the last `results` arguments, and computes into them in place of the buffers
/// that would be copied there. A result whose sizes are found late is handed to the caller instead.
void computeIntoResults(mlir::func::FuncOp entry, unsigned results);

} // namespace pleat::bufferize

#endif // PLEAT_BUFFERIZE_STEPS_H
