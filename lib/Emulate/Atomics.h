#ifndef PLEAT_EMULATE_ATOMICS_H
#define PLEAT_EMULATE_ATOMICS_H

#include "mlir/IR/BuiltinOps.h"

namespace pleat {

/// Gives a body to each atomic update of a small float, or of a number that does not fill its
/// bytes. No machine has an instruction for these.
void spellOutAtomics(mlir::ModuleOp module);

} // namespace pleat

#endif // PLEAT_EMULATE_ATOMICS_H
