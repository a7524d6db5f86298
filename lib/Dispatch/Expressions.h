// The integer arithmetic that a host does. Its integers have 64 bits: an i1 is 0 or 1, and any
// other narrower one is extended by its sign.

#ifndef PLEAT_DISPATCH_EXPRESSIONS_H
#define PLEAT_DISPATCH_EXPRESSIONS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/JSON.h"

namespace pleat::dispatch {

bool isHostInteger(mlir::Type type);
bool isHostArithmetic(mlir::Operation *op);

/// Spells what `op` computes, given how its operands are spelled.
llvm::json::Value express(mlir::Operation *op, llvm::ArrayRef<llvm::json::Value> operands);

/// The integer of `type` that lies in the low bits of `bits`.
llvm::json::Value narrow(llvm::json::Value bits, mlir::Type type);

llvm::json::Value apply(llvm::StringRef name, llvm::json::Value left, llvm::json::Value right);

} // namespace pleat::dispatch

#endif // PLEAT_DISPATCH_EXPRESSIONS_H
