#ifndef PLEAT_REGISTERS_PASSTHROUGH_H
#define PLEAT_REGISTERS_PASSTHROUGH_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::registers {

/// Hides the ops on scalable vectors, for as long as it lives, from the steps that count lanes.
/// Each is replaced by an opaque op, and each scalable type is wrapped in a tuple.
class ScalablePassthrough {
public:
  explicit ScalablePassthrough(mlir::ModuleOp module);
  ScalablePassthrough(const ScalablePassthrough &) = delete;
  ScalablePassthrough &operator=(const ScalablePassthrough &) = delete;
  ~ScalablePassthrough();

private:
  mlir::ModuleOp module;
  llvm::SmallVector<mlir::Operation *> hidden;
};

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_PASSTHROUGH_H
