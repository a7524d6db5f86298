// Adds rearranged copies of the program's constants.

#ifndef PLEAT_LIB_EMIT_CONSTANTPOOL_H
#define PLEAT_LIB_EMIT_CONSTANTPOOL_H

#include "Emit/Emitter.h"
#include "Weights/Table.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pleat::schedule {

bool readsWeights(const Node *formula);

/// `formula`, but touching no memory outside its weights. A program may slice past their ends on a
/// path that no call takes, and packing runs all the same.
const Node *keepInsideWeights(Program &program, const Node *formula);

class ConstantPool {
public:
  explicit ConstantPool(mlir::SymbolTable &symbols)
      : table(llvm::cast<mlir::ModuleOp>(symbols.getOp())), symbols(symbols) {}

  /// Carries out `stage` now, and gives its buffer that memory. It must store a constant movement
  /// to every element, and have loops of constant extents.
  void fold(Emitter &emitter, const Stage &stage);
  /// The same for a stage that reads weights, and so is carried out as the program is loaded.
  /// `emit` writes its loops.
  void defer(Emitter &emitter, const Stage &stage, llvm::function_ref<void()> emit);

  weights::Table table;

private:
  mlir::Value read(Emitter &emitter, mlir::TypedAttr value);

  mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Attribute, mlir::memref::GlobalOp> globals;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CONSTANTPOOL_H
