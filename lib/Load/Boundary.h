#ifndef PLEAT_LOAD_BOUNDARY_H
#define PLEAT_LOAD_BOUNDARY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// Gives an entry's operands the types that its body casts them to and from. Memory has no type.
void absorbBitcasts(mlir::func::FuncOp entry);

/// Makes elementwise ops of the bitcasts that are left.
void expandBitcasts(mlir::ModuleOp module);

/// Tags the states of each entry (see Support/States.h), checks the sizes of their new values, and
/// makes each the destination of the formula that computes its new value.
mlir::LogicalResult aimAtStates(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_LOAD_BOUNDARY_H
