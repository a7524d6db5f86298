// Where vectors cross from block to block, and from function to function.

#ifndef PLEAT_REGISTERS_SIGNATURES_H
#define PLEAT_REGISTERS_SIGNATURES_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat::registers {

/// Whether `op` is control flow that hands its vector operands, as they are, to results or to block
/// arguments, and works the same with more or fewer of them.
bool carriesValues(mlir::Operation *op);

/// Replaces each list of operands that `op`, control flow or a call, hands on.
void replacePassedOperands(
    mlir::Operation *op,
    llvm::function_ref<llvm::SmallVector<mlir::Value>(llvm::MutableArrayRef<mlir::OpOperand>)>
        replace);

/// Moves the regions of `op` to a copy with results of `types`. That stands after `op`, so that
/// what is built before the one also precedes the other.
mlir::Operation *moveToCopy(mlir::Operation *op, mlir::TypeRange types);

/// Knows which functions may take and give their vectors in another form. Those that are defined
/// elsewhere, have a C interface or have their address taken may not.
class Signatures {
public:
  explicit Signatures(mlir::ModuleOp module);

  /// Whether `op` is such a function, or a call of or a return from one.
  bool mayChange(mlir::Operation *op) const;

private:
  llvm::DenseSet<mlir::Attribute> fixed;
};

/// Gives `op`, a `func.func`, the types of its entry block and these results.
void retype(mlir::Operation *op, mlir::TypeRange results);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_SIGNATURES_H
