#ifndef PLEAT_LIB_ALGORITHMS_PADDING_H
#define PLEAT_LIB_ALGORITHMS_PADDING_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// Lets a reduction whose result is then padded store straight into the padded buffer. The stage
/// that pads is left with the borders. The layouts of the buffers must be settled.
void padInPlace(Program &program);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_PADDING_H
