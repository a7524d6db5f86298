#ifndef PLEAT_BUFFERIZE_BUFFERIZE_H
#define PLEAT_BUFFERIZE_BUFFERIZE_H

#include "pleat/Target/Target.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Turns tensors into buffers, and frees each after its last use. Entries then take one memref for
/// each argument and result. Tensors are left only inside `kernel` ops.
void buildBufferizePipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

} // namespace pleat

#endif // PLEAT_BUFFERIZE_BUFFERIZE_H
