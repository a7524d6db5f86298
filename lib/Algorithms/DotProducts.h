// Prepares factors for instructions that multiply several narrow integers and add the products.

#ifndef PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
#define PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// The points of `single` from `first` on, as the `fields` of one integer. Those past the end are
/// zero. The loops in `first` count through whole steps of `step` points.
const Node *packFields(Program &program, const Node *factor, Var single, const Index &first,
                       int64_t fields, int64_t step);

/// Whether no pair of the signed bytes of `factor`, times unsigned ones, adds up to more than 16
/// bits, as holds for weights of 7 bits. Null unless that can be found before any call.
const Node *testForSmallBytes(Program &program, const Node *factor);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
