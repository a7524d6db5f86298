// Adds the constants that the scheduler makes of the program's.

#ifndef PLEAT_LIB_EMIT_CONSTANTPOOL_H
#define PLEAT_LIB_EMIT_CONSTANTPOOL_H

#include "Emit/Emitter.h"
#include "Weights/Table.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pleat::schedule {

class ConstantPool {
public:
  explicit ConstantPool(mlir::SymbolTable &symbols)
      : table(llvm::cast<mlir::ModuleOp>(symbols.getOp())), symbols(symbols) {}

  /// Gives memory to the buffer that `stage` fills, for which `canPrepare` must hold. If the stage
  /// reads weights, `emit` writes the loops that run as the program is loaded.
  void prepare(Emitter &emitter, const Stage &stage, llvm::function_ref<void(const Stage &)> emit);

  weights::Table table;

private:
  void defer(Emitter &emitter, const Stage &stage, llvm::function_ref<void()> emit);
  mlir::Value read(Emitter &emitter, mlir::TypedAttr value);

  mlir::SymbolTable &symbols;
  /// For later stages to fold from. An attribute keeps only one element where all are equal.
  std::deque<std::vector<char>> folded;
  llvm::DenseMap<mlir::Attribute, mlir::memref::GlobalOp> globals;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_CONSTANTPOOL_H
