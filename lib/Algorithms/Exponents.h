#ifndef PLEAT_LIB_ALGORITHMS_EXPONENTS_H
#define PLEAT_LIB_ALGORITHMS_EXPONENTS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Writes the `exp(x - peak)` of a softmax as `exp(min(x - peak, 0))`. That is the same number, and
/// has a shorter formula.
void capExponents(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_EXPONENTS_H
