// A *state* is a tensor argument of an entry that one of its results takes the place of.

#ifndef PLEAT_SUPPORT_STATES_H
#define PLEAT_SUPPORT_STATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pleat {

/// On a result of a public function: the number of the argument whose new value it is.
constexpr llvm::StringLiteral kUpdatesAttr = "pleat.updates";
/// On such an argument of an entry, and on the ops that read it from memory and store it back.
constexpr llvm::StringLiteral kStateTag = "pleat.state";

/// The argument that a result of `entry` updates, or null.
inline mlir::BlockArgument findState(mlir::func::FuncOp entry, unsigned result) {
  auto number = entry.getResultAttrOfType<mlir::IntegerAttr>(result, kUpdatesAttr);
  return number ? entry.getArgument(number.getValue().getZExtValue()) : nullptr;
}

inline bool isState(mlir::Value value) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  auto function = llvm::dyn_cast<mlir::func::FuncOp>(value.getParentBlock()->getParentOp());
  return argument && function && argument.getOwner()->isEntryBlock() &&
         function.getArgAttr(argument.getArgNumber(), kStateTag);
}

} // namespace pleat

#endif // PLEAT_SUPPORT_STATES_H
