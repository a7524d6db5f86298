#ifndef PLEAT_LIB_ALGORITHMS_PADDING_H
#define PLEAT_LIB_ALGORITHMS_PADDING_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// Lets a reduction whose result is then padded store straight into the padded buffer. The stage
/// that pads is left with the borders. The layouts of the buffers must be settled.
void padInPlace(Program &program);

/// `reader` with the formula of `pad` in the place of its loads, if that stage is little more than
/// a padding of what the other reads.
std::optional<Stage> absorbPadding(Program &program, const Stage &pad, const Stage &reader);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_PADDING_H
