#ifndef PLEAT_REGISTERS_PASSES_H
#define PLEAT_REGISTERS_PASSES_H

#include "pleat/Target/Target.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace pleat {

/// Adds the `registers` dialect.
void registerRegistersDialect(mlir::DialectRegistry &registry);

/// Makes the passes on registers available by name.
void registerRegistersPasses();

/// Leaves only upstream ops on scalars and on 1-D vectors that fit a register. Runs on a module.
void buildRegistersPipeline(mlir::OpPassManager &pm, const CodegenOptions &options);

} // namespace pleat

#endif // PLEAT_REGISTERS_PASSES_H
