#ifndef PLEAT_UPSTREAM_TOSA_H
#define PLEAT_UPSTREAM_TOSA_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::upstream {

/// Spells `tosa` ops with those of `linalg`, `tensor`, `scf`, `arith` and `ml_program`, which must
/// be loaded. An op that no pattern takes stays. Where unsigned elements meet signless ones, an
/// `unrealized_conversion_cast` is left.
mlir::LogicalResult convertTosa(mlir::ModuleOp module);

} // namespace pleat::upstream

#endif // PLEAT_UPSTREAM_TOSA_H
