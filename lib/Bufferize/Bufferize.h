#ifndef PLEAT_BUFFERIZE_BUFFERIZE_H
#define PLEAT_BUFFERIZE_BUFFERIZE_H

#include "pleat/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
namespace bufferization {
struct BufferizationOptions;
} // namespace bufferization
namespace func {
class FuncOp;
} // namespace func
} // namespace mlir

namespace pleat {

/// Turns tensors into buffers, and frees each after its last use. Entries then take one memref for
/// each argument and result. Tensors are left only inside `kernel` ops.
void buildBufferizePipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

/// Passes an entry's results, and its scalar and vector arguments, through memrefs.
void passOperandsInMemory(mlir::func::FuncOp entry);

/// After bufferization: checks the sizes of the last `results` arguments, and computes into them
/// in place of the buffers that would be copied there.
void computeIntoResults(mlir::func::FuncOp entry, unsigned results);

/// Before bufferization: copies the tensors that must not share memory.
void separateTensors(mlir::ModuleOp module,
                     const mlir::bufferization::BufferizationOptions &options);

/// Before bufferization: notes which memory the program manages by itself.
void markProgramBuffers(mlir::ModuleOp module);

/// Frees the buffers that bufferization added, and removes the marks.
mlir::LogicalResult freeTensorBuffers(mlir::ModuleOp module);

void unmarkProgramBuffers(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_BUFFERIZE_BUFFERIZE_H
