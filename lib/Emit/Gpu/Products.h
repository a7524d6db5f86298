// Contractions, with tiles in shared memory and in registers.
//
// The update must join one factor that no column indexes with one that no row does. Any number of
// loops count as one row, column or depth, so a convolution needs no other treatment: its windows
// and its padding are just part of a factor's formula.

#ifndef PLEAT_LIB_EMIT_GPU_PRODUCTS_H
#define PLEAT_LIB_EMIT_GPU_PRODUCTS_H

#include "Emit/Emitter.h"

namespace pleat::schedule::grid {

/// False for a product so thin that a plain reduction is faster.
bool isProduct(const Stage &stage);

void launchProduct(Emitter &emitter, const Stage &source);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_EMIT_GPU_PRODUCTS_H
