// Reads the program's constant memory.

#ifndef PLEAT_LIB_FORMULA_CONSTANTS_H
#define PLEAT_LIB_FORMULA_CONSTANTS_H

#include "Formula/Stage.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/SymbolTable.h"

namespace pleat::schedule {

/// Whether `formula` only picks elements of constant buffers, at places known at compile time.
bool isConstantMovement(const Node *formula);

/// Whether `formulas` can be computed before any call: as weights are loaded if they read any, and
/// else at compile time.
bool canPrepare(llvm::ArrayRef<const Node *> formulas);

bool readsWeights(llvm::ArrayRef<const Node *> formulas);

/// If `stage`, which fills one temporary, can run before any call, makes that a constant with the
/// stage as its recipe.
bool tryToPrepare(Program &program, const Stage &stage);

/// The number that `node` loads, if that is one element of a constant buffer. Otherwise null.
const Node *foldLoad(Program &program, const Node *node);

/// Whether `buffer` is constant, but its contents are still to come.
inline bool holdsWeight(const Buffer &buffer) {
  return !buffer.bytes.empty() && !buffer.bytes.data();
}

/// `Buffer::bytes` for `memref`, if it is a constant global of whole bytes.
llvm::ArrayRef<char> contentsOf(mlir::Value memref, mlir::SymbolTable &symbols);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_CONSTANTS_H
