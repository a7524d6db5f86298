// Recognises a search, such as an argmax: a reduction that changes only where a test holds.

#ifndef PLEAT_LIB_ANALYSIS_SEARCH_H
#define PLEAT_LIB_ANALYSIS_SEARCH_H

#include "Formula/Stage.h"
#include "pleat/Target/Target.h"

namespace pleat::schedule {

/// A search that takes new values wherever a key wins a comparison with the best so far.
struct KeyedSearch {
  const Node *wins, *key;
  const Accumulator *best;
  bool seeksGreatest, isUnsigned;

  /// The source's comparison, on other values.
  const Node *compare(Program &program, const Node *newcomer, const Node *holder) const;
  /// What `accumulator` becomes where the key wins, if that is all that changes it. Or null.
  const Node *takenBy(const Accumulator &accumulator) const;
  /// Whether the best value is a maximum or a minimum that follows the winners, but for NaNs.
  bool keepsWinnerByExtreme() const;
};

/// The search that decides every accumulator that has no combiner.
std::optional<KeyedSearch> findKeyedSearch(const Stage &stage, const CodegenOptions &options);

/// A test that holds wherever an accumulator of `stage` may change, and that can be applied to many
/// points of the last loop at once. Null if none is known.
const Node *findSearchTest(Program &program, const Stage &stage);

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_SEARCH_H
