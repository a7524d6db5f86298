// Prepares factors for instructions that multiply several narrow integers and add the products.

#ifndef PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
#define PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H

#include "Formula/Stage.h"

namespace pleat::schedule {

/// For each point of `group`, so many points of `single`, as the `fields` of one integer. Those
/// past the end are zero.
const Node *packFields(Program &program, const Node *factor, Var single, Var group, int64_t fields);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ALGORITHMS_DOTPRODUCTS_H
