// A product of scaled bytes and quantized weights becomes a sum over their groups, in which each
// word of codes is decoded in registers for a few dot products:
//
//     sum  scale(x) * (scale(w) * (dot(x0, w & 0x0f0f0f0f) + dot(x1, w >> 4 & 0x0f0f0f0f) + ...)
//                      + offset(w) * (dot(x0, 0x01010101) + ...))
//
// The codes and the fields are packed before any call, with neighbouring columns side by side.

#ifndef PLEAT_LIB_PLAN_GPU_CODEDSUMS_H
#define PLEAT_LIB_PLAN_GPU_CODEDSUMS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule::grid {

/// Nothing if `stage` is no such product, or the device has no dot product.
std::optional<Stage> sumCodesByDots(Program &program, const Stage &stage,
                                    const CodegenOptions &options);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_CODEDSUMS_H
