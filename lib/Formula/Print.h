// The printed form of stages. It tells all that a plan may depend on, and so serves as its key.
//
//     for i < 64, j < 32:
//       s0 = 0
//       for k < 16:
//         s0 = addf(s0, mulf(A[16*i + k], B[j + 32*k]))
//       C[32*i + j] = s0
//     A: f32, B: const f32, C: f32
//
// An access shows its address in elements, and so its layout.

#ifndef PLEAT_LIB_FORMULA_PRINT_H
#define PLEAT_LIB_FORMULA_PRINT_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Calls the loops `i`, `j`, `k` and so on.
void nameLoops(Program &program, const Stage &stage);

/// Such as `i < 64, j < ?; k < 16`, where the reduction follows the semicolon.
std::string printLoops(const Stage &stage);

/// Several lines, each with its newline. The loops must have names. No other stage uses `locals`.
std::string printFormula(Program &program, llvm::ArrayRef<Stage> stages,
                         const CodegenOptions &options, llvm::ArrayRef<Buffer *> locals = {});

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_PRINT_H
