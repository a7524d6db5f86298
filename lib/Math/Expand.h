#ifndef PLEAT_MATH_EXPAND_H
#define PLEAT_MATH_EXPAND_H

#include "Math/Real.h"

namespace pleat {

/// Replaces each op of the math dialect under `module` by its formula, unless it is one
/// instruction of the target or its type has no formula (f80, f128, an unranked tensor).
void expandMath(mlir::Operation *module, formula::Instructions instructions, bool precise);

/// Passes the operand of each elementary function through `clampf x to [x, x]`, which changes
/// nothing but does not fold. MLIR's folders call the host's C library, which may err by 2 ULP.
/// LLVM still folds the formula, to the very value that it has at run time.
void shieldFromFolding(mlir::Operation *root);

} // namespace pleat

#endif // PLEAT_MATH_EXPAND_H
