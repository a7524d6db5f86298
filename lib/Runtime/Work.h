#ifndef PLEAT_RUNTIME_WORK_H
#define PLEAT_RUNTIME_WORK_H

#include "Runtime/Array.h"

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// The arithmetic that one call does in its linalg ops and vector contractions.
struct Work {
  double floatOps = 0;
  double integerOps = 0;
};

/// Counts in the source program. Gives no work where that depends on more than shapes.
Work countWork(mlir::ModuleOp program, const Signature &function, llvm::ArrayRef<Array> arguments);

} // namespace pleat

#endif // PLEAT_RUNTIME_WORK_H
