#ifndef PLEAT_TEST_UNIT_LANESPROGRAMS_H
#define PLEAT_TEST_UNIT_LANESPROGRAMS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pleat::test {

struct ProgramKind {
  /// Besides moving lanes, it computes, loops, branches and uses memory.
  bool computes = false;
  bool isScalable = false;
  /// Its vectors are too large for tables.
  bool isLarge = false;
  /// All its lanes come from its one argument.
  bool hasOneSource = false;
};

/// A module with one random function on vectors of i64.
mlir::OwningOpRef<mlir::ModuleOp> drawProgram(mlir::MLIRContext &context, ProgramKind kind,
                                              unsigned seed);

} // namespace pleat::test

#endif // PLEAT_TEST_UNIT_LANESPROGRAMS_H
