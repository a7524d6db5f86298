#ifndef PLEAT_MATH_EXPAND_H
#define PLEAT_MATH_EXPAND_H

#include "Math/Real.h"

namespace pleat {

/// Replaces each op of the math dialect under `module` by its formula, unless it is one
/// instruction of the target or its type has no formula (f80, f128, an unranked tensor).
void expandMath(mlir::Operation *module, formula::Instructions instructions, bool precise);

/// Spells the complex arithmetic under `module` in real arithmetic and ops of the math dialect.
mlir::LogicalResult expandComplex(mlir::Operation *module);

} // namespace pleat

#endif // PLEAT_MATH_EXPAND_H
