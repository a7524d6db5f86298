// Recognises a search, such as an argmax: a reduction that changes only where a test holds.

#ifndef PLEAT_LIB_ANALYSIS_SEARCH_H
#define PLEAT_LIB_ANALYSIS_SEARCH_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// A test that holds wherever an accumulator of `stage` may change, and that can be applied to many
/// points of the last loop at once. Null if none is known.
const Node *findSearchTest(Program &program, const Stage &stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_SEARCH_H
