// What the `load` stage does for globals and weights, in its order.

#ifndef PLEAT_WEIGHTS_PASSES_H
#define PLEAT_WEIGHTS_PASSES_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::weights {

/// Makes constants of the `ml_program` globals that nothing stores to, and weights of the
/// parameters.
mlir::LogicalResult lowerConstantGlobals(mlir::ModuleOp module);

/// Puts the other globals in memory. It must follow the step that makes each `to_tensor` a value.
void lowerMutableGlobals(mlir::ModuleOp module);

/// Makes steps of what depends only on weights and constants, where that is worth its memory.
void hoistPreparations(mlir::ModuleOp module);

} // namespace pleat::weights

#endif // PLEAT_WEIGHTS_PASSES_H
