// Makes a program fail with a message where it would touch memory that is not its own, or trap.
// The checks go into the source program, so later stages may trust every size and index.

#ifndef PLEAT_CHECKS_CHECKS_H
#define PLEAT_CHECKS_CHECKS_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::checks {

struct Options {
  /// Without this, only the operands of structured ops are checked against each other.
  bool checkBounds;
  /// The least number of bits that an `index` has, anywhere on the target.
  unsigned indexBits;
  /// Whether `vscale` is the same throughout a function.
  bool vscaleIsFixed;
};

/// Notes the names of the ops that are lowered before they are checked, for the messages.
void rememberNames(mlir::ModuleOp module);

/// The module must have no `affine` op.
void insertChecks(mlir::ModuleOp module, const Options &options);

} // namespace pleat::checks

#endif // PLEAT_CHECKS_CHECKS_H
