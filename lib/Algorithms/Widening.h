#ifndef PLEAT_LIB_ALGORITHMS_WIDENING_H
#define PLEAT_LIB_ALGORITHMS_WIDENING_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Fuses the multiply-adds of a long sum of f16 or bf16 products: they are done in f32, where the
/// products are exact, and the sum is rounded to its own type once. Not under `strictFP`.
Stage widenHalfSums(Program &program, Stage stage, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_WIDENING_H
