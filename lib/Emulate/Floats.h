#ifndef PLEAT_EMULATE_FLOATS_H
#define PLEAT_EMULATE_FLOATS_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// Rewrites what no CPU has with what every CPU has: floats of 8 bits or fewer, which are then only
/// moved and bitcast, directed rounding, and bitcasts of complex numbers.
/// Takes scalars and vectors, not tensors.
mlir::LogicalResult emulateFloats(mlir::ModuleOp module);

/// Computes bf16 in f32 and rounds with integer ops. LLVM would call a function for each element.
/// A CPU's arithmetic gives a NaN no more bits than its operands have, so rounding keeps it a NaN.
mlir::LogicalResult expandBFloat(mlir::ModuleOp module, bool isCPU);

} // namespace pleat

#endif // PLEAT_EMULATE_FLOATS_H
