// Exact rewrites that let a product of integers run on instructions for narrow factors.

#ifndef PLEAT_LIB_ALGORITHMS_INTEGERPRODUCTS_H
#define PLEAT_LIB_ALGORITHMS_INTEGERPRODUCTS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// Stores wide temporaries of small numbers in one or two bytes, sums in 32 bits what cannot
/// overflow there, and takes zero points out of the factors:
///
///     sum (x - z)(y - w)  =  sum xy  -  w sum x  -  z sum (y - w)
void narrowIntegerProducts(Program &program, const CodegenOptions &options);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_INTEGERPRODUCTS_H
