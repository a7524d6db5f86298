// Reads the program's constant memory, and adds rearranged copies of it.

#ifndef PLEAT_LIB_SCHEDULE_CONSTANTS_H
#define PLEAT_LIB_SCHEDULE_CONSTANTS_H

#include "Schedule/Emitter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/SymbolTable.h"

namespace pleat::schedule {

/// Whether `formula` only picks elements of constant buffers, at places known at compile time.
bool isConstantMovement(const Node *formula);

/// The number that `node` loads, if that is one element of a constant buffer. Otherwise null.
const Node *foldLoad(Program &program, const Node *node);

class ConstantPool {
public:
  explicit ConstantPool(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// The contents of `memref`, if it is a constant global of whole bytes.
  llvm::ArrayRef<char> bytesOf(mlir::Value memref);

  /// Carries out `stage` now, and gives its buffer that memory. It must store a constant movement
  /// to every element, and have loops of constant extents.
  void fold(Emitter &emitter, const Stage &stage);

private:
  mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Attribute, mlir::memref::GlobalOp> globals;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_CONSTANTS_H
