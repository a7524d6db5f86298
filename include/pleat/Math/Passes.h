#ifndef PLEAT_MATH_PASSES_H
#define PLEAT_MATH_PASSES_H

#include "pleat/Target/Target.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Makes the math passes available by name.
void registerMathPasses();

/// Expands the ops of the math dialect inline. Runs on a module.
void buildExpandMathPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

} // namespace pleat

#endif // PLEAT_MATH_PASSES_H
