// Running maxima and minima of floats, in forms that cost a vector unit less than IEEE's rules do.

#ifndef PLEAT_LIB_ALGORITHMS_EXTREMES_H
#define PLEAT_LIB_ALGORITHMS_EXTREMES_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// Replaces each long `maximumf` or `minimumf` by three integer extremes of the same bits, from
/// which the result follows exactly, NaNs and signed zeros included.
Stage findExtremesAsIntegers(Program &program, Stage stage);

/// A plain comparison that does for the `maxnumf` or `minnumf` of an accumulator that is never NaN,
/// or else the accumulator's own update.
const Node *simplifyNumberExtreme(Program &program, const Accumulator &accumulator);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_EXTREMES_H
