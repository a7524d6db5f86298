#ifndef PLEAT_LIB_SCHEDULE_INVARIANTS_H
#define PLEAT_LIB_SCHEDULE_INVARIANTS_H

#include "Schedule/Stage.h"

namespace pleat::schedule {

/// Gives a stage of its own to each costly formula that a stage would repeat for every row, such as
/// the source column of a resized image. No hoisting could take it out of the innermost loop.
void tabulateInvariants(Program &program);

} // namespace pleat::schedule

#endif // PLEAT_LIB_SCHEDULE_INVARIANTS_H
