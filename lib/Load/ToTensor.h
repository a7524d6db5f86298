#ifndef PLEAT_LOAD_TOTENSOR_H
#define PLEAT_LOAD_TOTENSOR_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// Makes each tensor of a buffer a plain value, and stores what is materialized in such a tensor.
mlir::LogicalResult settleBufferTensors(mlir::ModuleOp module);

/// Replaces a materialization in a tensor by its source, once their sizes have been checked.
void dropTensorDestinations(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_LOAD_TOTENSOR_H
