// Carries out a stage at compile time.

#ifndef PLEAT_LIB_FORMULA_FOLDING_H
#define PLEAT_LIB_FORMULA_FOLDING_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// Whether `foldStage` knows the op of `node`. It knows those that the scheduler's own rewrites of
/// constants use.
bool canFold(const Node *node);

/// The contents of the one buffer that `stage` stores to. The stage must have constant extents, and
/// read only buffers whose bytes are known.
std::vector<char> foldStage(Program &program, const Stage &stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_FORMULA_FOLDING_H
