// Prepares factors for instructions that multiply several narrow integers and add the products.

#ifndef PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
#define PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// For each point of `group`, so many points of `single`, as the `fields` of one integer. Those
/// past the end are zero.
const Node *packFields(Program &program, const Node *factor, Var single, Var group, int64_t fields);

/// Whether no pair of the signed bytes of `factor`, times unsigned ones, adds up to more than 16
/// bits, as holds for weights of 7 bits. Null unless that can be found before any call.
const Node *testForSmallBytes(Program &program, const Node *factor);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
