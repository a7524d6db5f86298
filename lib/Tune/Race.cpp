#include "Tune/Race.h"

using namespace llvm;

namespace pleat::tune {
namespace {

constexpr double kTurnSeconds = 0.01;
/// `ProfiledKernel::measure` makes no fewer.
constexpr double kFewestCalls = 3;
/// Two builds of one plan often differ by less.
constexpr double kWinningRatio = 0.98;

} // namespace

Expected<Times> takeTurn(ProfiledKernel &build) {
  Expected<Profile> profile = build.measure(kTurnSeconds, /*takesBest=*/true);
  if (!profile)
    return profile.takeError();
  Times times{{kWholeCall, profile->seconds}};
  for (const GroupProfile &group : profile->groups)
    times[group.report.key] += group.seconds;
  return times;
}

double secondsOfTurn(double call) { return std::max(kTurnSeconds, kFewestCalls * call); }

Error Race::run(int count) {
  while (count-- > 0) {
    // Where an array lies can change a time by a third, so both get both places.
    builds[0]->kernel->swapOperands(*builds[1]->kernel);
    size_t first = turns[0].size() % 2;
    for (size_t side : {first, 1 - first})
      if (Error error = takeTurn(*builds[side]).moveInto(turns[side].emplace_back()))
        return error;
  }
  return Error::success();
}

std::vector<double> Race::sortedTimes(size_t side, StringRef key) const {
  std::vector<double> seconds;
  for (const Times &turn : turns[side])
    seconds.push_back(turn.lookup(key));
  sort(seconds);
  return seconds;
}

double Race::ratio(StringRef key) const {
  double old = sortedTimes(0, key).front();
  return old > 0 && turns[1].front().contains(key) ? sortedTimes(1, key).front() / old
                                                   : std::numeric_limits<double>::infinity();
}

bool Race::isWon(StringRef key) const {
  return ratio(key) < kWinningRatio && sortedTimes(1, key)[turns[1].size() / 3] <
                                           kWinningRatio * sortedTimes(0, key)[turns[0].size() / 3];
}

Times Race::bestOf(size_t side) const {
  Times best;
  for (StringRef key : turns[side].front().keys())
    best[key] = sortedTimes(side, key).front();
  return best;
}

} // namespace pleat::tune
