// Which strided accesses are made with whole vectors and shuffles. The others go lane by lane.

#ifndef PLEAT_LIB_ANALYSIS_SHUFFLES_H
#define PLEAT_LIB_ANALYSIS_SHUFFLES_H

#include <cstdint>

namespace pleat::schedule {

/// Up to this stride, a load reads whole registers and picks lanes from them.
constexpr int64_t kMaxShuffledStride = 8;
/// The same for scalable vectors.
constexpr int64_t kMaxFields = 4;
/// Fewer neighbouring elements than this are not worth a transposition.
constexpr int64_t kMinTransposedRun = 4;

} // namespace pleat::schedule

#endif // PLEAT_LIB_ANALYSIS_SHUFFLES_H
