// Makes functions of kernels, one for all that have the same code. So a model's identical layers
// are compiled once, and LLVM, whose time grows faster than a function's size, sees small ones.

#ifndef PLEAT_LIB_EMIT_OUTLINE_H
#define PLEAT_LIB_EMIT_OUTLINE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/SymbolTable.h"

namespace pleat::schedule {

class Outliner {
public:
  explicit Outliner(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Replaces `kernel`, which has no results, by a call. One that `isStreaming` uses matrix tiles,
  /// and has a `vscale` of its own.
  void outline(mlir::scf::ExecuteRegionOp kernel, bool isStreaming = false);

  /// Counts one more kernel in `block`'s function, and tells whether that has too many to keep.
  bool isCrowded(mlir::Block *block);
  /// Like `outline`, but kernels that differ only in where they read and write become one.
  void outlineWithOffsets(mlir::scf::ExecuteRegionOp kernel);

private:
  mlir::func::FuncOp intern(mlir::func::FuncOp function, mlir::Operation *caller);

  mlir::SymbolTable &symbols;
  llvm::DenseMap<llvm::hash_code, llvm::SmallVector<mlir::func::FuncOp, 1>> functions;
  llvm::DenseMap<mlir::Operation *, int> kernelCounts;
  int count = 0;
};

} // namespace pleat::schedule

#endif // PLEAT_LIB_EMIT_OUTLINE_H
