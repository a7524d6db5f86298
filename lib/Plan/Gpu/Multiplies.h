// Which rows of a device's table of multiply instructions compute a sum of products exactly.

#ifndef PLEAT_LIB_PLAN_GPU_MULTIPLIES_H
#define PLEAT_LIB_PLAN_GPU_MULTIPLIES_H

#include "Plan/Gpu/Planner.h"
#include "Target/Device.h"

namespace pleat::schedule::grid {

/// `factor` in the type of `number`, or null unless that holds all its values.
const Node *narrowTo(Program &program, const Node *factor, DeviceMultiply::Number number);

/// The term of `stage`, if it is a product of 32 bits that may be summed in any order.
const Node *findSummedProduct(const Stage &stage, const CodegenOptions &options);

/// Asks for a row that takes `left` and `right`, and that `suits`. Null is the plain instruction.
const DeviceMultiply *pickMultiply(const Planner &planner, const Node *left, const Node *right,
                                   llvm::function_ref<bool(const DeviceMultiply &)> suits);

/// The word of `byte` at the points from `first` to `first + 3` of `var`, with zeros past its end.
const Node *packBytes(Program &program, const Node *byte, Var var, const Index &first);
const Node *dotWords(Program &program, const DeviceMultiply &row, const Node *left,
                     const Node *right);

/// Makes each point of the loop `depth` four of the old ones. Gives the two words.
std::array<const Node *, 2> sumByDots(Program &program, Stage &stage, Var &depth,
                                      const DeviceMultiply &row,
                                      std::array<const Node *, 2> factors);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_MULTIPLIES_H
