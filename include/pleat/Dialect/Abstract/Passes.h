// Transformations to and from abstract tensors. They are a library of their own, as they know the
// dialects that hold real tensors.

#ifndef PLEAT_DIALECT_ABSTRACT_PASSES_H
#define PLEAT_DIALECT_ABSTRACT_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace pleat::abstract {

/// Whether `use` needs at most the shape of its value: it is a query of a size or rank, or an
/// `outs` that a linalg op overwrites without reading.
bool needsOnlyShape(mlir::OpOperand &use);

/// Makes abstract each tensor of which only the shape is needed, and erases what computed it.
void abstractUnreadTensors(mlir::func::FuncOp function);

/// Reduces `function` to what its results need. Tensors whose elements they do not need become
/// abstract, through loops, branches and calls, and the effects of the function are dropped, but
/// for assertions that need no more data. It adds private abstract copies of callees to `symbols`.
///
/// Fails, and keeps the meaning of `function`, if the results depend on the state of memory.
llvm::LogicalResult evaluateAbstractly(mlir::func::FuncOp function, mlir::SymbolTable &symbols);

/// Replaces each abstract tensor by its dynamic sizes, or by a tensor of its sizes if it is
/// unranked. That changes the signatures of functions that take or return one.
llvm::LogicalResult lowerAbstractTensors(mlir::ModuleOp module);

/// The dialects that a pass must load before it calls the functions above.
void insertTransformDependencies(mlir::DialectRegistry &registry);

/// `--pleat-abstract-unread` and `--pleat-lower-abstract`, which run on a module.
std::unique_ptr<mlir::Pass> createAbstractUnreadPass();
std::unique_ptr<mlir::Pass> createLowerAbstractPass();

void registerAbstractPasses();

} // namespace pleat::abstract

#endif // PLEAT_DIALECT_ABSTRACT_PASSES_H
