// Two builds of a program, timed in turns, so that a machine whose speed drifts favours neither.

#ifndef PLEAT_LIB_TUNE_RACE_H
#define PLEAT_LIB_TUNE_RACE_H

#include "Runtime/Profile.h"

namespace pleat::tune {

/// Stands in place of a formula's key for a whole call.
constexpr llvm::StringLiteral kWholeCall = "call";

/// The seconds of one call that go to the groups with each key.
using Times = llvm::StringMap<double>;

llvm::Expected<Times> takeTurn(ProfiledKernel &build);
/// About how long that takes, if a call takes `call` seconds.
double secondsOfTurn(double call);

class Race {
public:
  Race(ProfiledKernel &incumbent, ProfiledKernel &challenger) : builds{&incumbent, &challenger} {}

  /// Gives each that many more turns.
  llvm::Error run(int count);

  /// The challenger's time over the incumbent's, each in its best turn. Infinite if either lacks
  /// `key`.
  double ratio(llvm::StringRef key) const;
  /// Whether the challenger is faster by a margin, also in a turn that is less lucky.
  bool isWon(llvm::StringRef key) const;

  /// The best of each.
  Times incumbentTimes() const { return bestOf(0); }
  Times challengerTimes() const { return bestOf(1); }

private:
  Times bestOf(size_t side) const;
  std::vector<double> sortedTimes(size_t side, llvm::StringRef key) const;

  std::array<ProfiledKernel *, 2> builds;
  std::array<std::vector<Times>, 2> turns;
};

} // namespace pleat::tune

#endif // PLEAT_LIB_TUNE_RACE_H
