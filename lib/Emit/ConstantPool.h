// Adds rearranged copies of the program's constants.

#ifndef PLEAT_LIB_EMIT_CONSTANTPOOL_H
#define PLEAT_LIB_EMIT_CONSTANTPOOL_H

#include "Emit/Emitter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pleat::schedule {

class ConstantPool {
public:
  explicit ConstantPool(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Carries out `stage` now, and gives its buffer that memory. It must store a constant movement
  /// to every element, and have loops of constant extents.
  void fold(Emitter &emitter, const Stage &stage);

private:
  mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Attribute, mlir::memref::GlobalOp> globals;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CONSTANTPOOL_H
