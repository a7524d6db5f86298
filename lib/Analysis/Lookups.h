// A formula whose lanes differ only in four bits has sixteen values. Where it is costly, as when
// 4-bit weights are scaled in half precision, it is computed for all sixteen outside the loop, and
// each lane picks its own with a shuffle. The values are exactly those of the formula.
// A load from a table of sixteen, such as a code book, is treated alike.

#ifndef PLEAT_LIB_ANALYSIS_LOOKUPS_H
#define PLEAT_LIB_ANALYSIS_LOOKUPS_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

constexpr int64_t kLookupEntries = 16;

/// The formulas under `roots` that are worth looking up along `lane`, each with its four bits.
llvm::DenseMap<const Node *, const Node *> findLookups(llvm::ArrayRef<const Node *> roots, Var lane,
                                                       const Target &target);

/// `formula` where `nibble` has the value `entry`.
const Node *tabulateNibble(Program &program, const Node *formula, const Node *nibble, Var entry);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_LOOKUPS_H
