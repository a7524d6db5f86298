#ifndef PLEAT_LIB_ALGORITHMS_NARROWING_H
#define PLEAT_LIB_ALGORITHMS_NARROWING_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// Where bytes are widened, combined and truncated again, computes in 16 bits if that gives the
/// same result. It doubles the lanes, and multiplies that narrow are also cheaper.
Stage narrowIntegers(Program &program, const Stage &stage);

/// The low 8 or 16 bits of `integer`, computed in as few bits as can be.
const Node *truncateEarly(Program &program, const Node *integer, mlir::Type type);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_NARROWING_H
