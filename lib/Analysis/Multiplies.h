// Which rows of the target's table of multiply instructions compute a product exactly.

#ifndef PLEAT_LIB_ANALYSIS_MULTIPLIES_H
#define PLEAT_LIB_ANALYSIS_MULTIPLIES_H

#include "Formula/Stage.h"
#include "Target/Core.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

struct Multiply {
  const MultiplyInstruction *instruction;
  /// Whether the left factor is its first operand.
  bool isLeftFirst = false;
  /// What adds up its narrow sums, if it has such.
  const MultiplyInstruction *widening = nullptr;
  /// Whether it is exact only if the right factor turns out to be small.
  bool maySaturate = false;
};

/// The ways to multiply in vectors of `bits`, or in `kScalableRegister`s. There is always one.
llvm::SmallVector<Multiply> findMultiplies(const Node *left, const Node *right, int bits,
                                           const Target &target, bool takesBlocks = false);

/// The operands of the additions of which `sum` is made, or else itself.
llvm::SmallVector<const Node *> listAddends(const Node *sum);

/// How `row` computes `product`, if that is one of integers and it does so for any values.
std::optional<Multiply> findExactMultiply(const Node *product, const MultiplyInstruction &row,
                                          const Target &target);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_MULTIPLIES_H
