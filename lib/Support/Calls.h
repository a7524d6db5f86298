#ifndef PLEAT_SUPPORT_CALLS_H
#define PLEAT_SUPPORT_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pleat {

struct OrderedFunction {
  mlir::func::FuncOp function;
  bool isRecursive;
};

/// The functions that `module` defines, each after those that it calls unless they call it too.
llvm::SmallVector<OrderedFunction> calleesFirst(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_SUPPORT_CALLS_H
