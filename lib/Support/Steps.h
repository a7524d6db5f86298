#ifndef PLEAT_SUPPORT_STEPS_H
#define PLEAT_SUPPORT_STEPS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

#include <functional>

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Adds one step of a stage. Unlike a registered pass, a step promises nothing to users.
/// It may create ops of any dialect that Pleat accepts as input.
void addStep(mlir::OpPassManager &pm, llvm::StringLiteral name,
             std::function<mlir::LogicalResult(mlir::ModuleOp)> run);

/// The ops of one type below `root`, inner ones first, for a caller that rewrites as it goes.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// `file:line:column: `, or nothing where the location names no file.
std::string describePlace(mlir::Location loc);

/// A type or an attribute as it is written in MLIR.
template <typename Printable>
std::string spell(Printable printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

} // namespace pleat

#endif // PLEAT_SUPPORT_STEPS_H
