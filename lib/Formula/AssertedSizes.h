// What a program has asserted of its sizes. Equal sizes must be one symbol for their loops to be
// shared, and a declared range tells the planners what to expect.

#ifndef PLEAT_LIB_FORMULA_ASSERTEDSIZES_H
#define PLEAT_LIB_FORMULA_ASSERTEDSIZES_H

#include "Formula/Index.h"

#include "mlir/IR/Builders.h"

namespace pleat::schedule {

struct AssertedSize {
  /// The earliest value that is known to be the same number.
  mlir::Value value;
  Range range;
};

/// Whether `op` stands before `point`, in its block or in one around that.
bool runsBefore(mlir::Operation *op, mlir::Block *block, mlir::Block::iterator point);

/// From the assertions that have passed whenever the builder's insertion point is reached.
AssertedSize findAssertedSize(mlir::Value size, const mlir::OpBuilder &builder);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_ASSERTEDSIZES_H
