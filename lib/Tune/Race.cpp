#include "Tune/Race.h"

using namespace llvm;

namespace pleat::tune {
namespace {

constexpr double kTurnSeconds = 0.015;
/// `ProfiledKernel::measure` makes no fewer.
constexpr double kFewestCalls = 3;
/// Two builds of one plan often differ by less, as their data lie elsewhere.
constexpr double kWinningRatio = 0.98;

} // namespace

Expected<Times> takeTurn(ProfiledKernel &build) {
  Expected<Profile> profile = build.measure(kTurnSeconds);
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
    size_t first = turns[0].size() % 2;
    for (size_t side : {first, 1 - first})
      if (Error error = takeTurn(*builds[side]).moveInto(turns[side].emplace_back()))
        return error;
  }
  return Error::success();
}

std::vector<double> Race::sortedRatios(StringRef key) const {
  std::vector<double> ratios;
  for (auto [old, fresh] : zip_equal(turns[0], turns[1]))
    ratios.push_back(old.lookup(key) > 0 && fresh.contains(key)
                         ? fresh.lookup(key) / old.lookup(key)
                         : std::numeric_limits<double>::infinity());
  sort(ratios);
  return ratios;
}

double Race::ratio(StringRef key) const { return sortedRatios(key)[turns[0].size() / 2]; }

bool Race::isWon(StringRef key) const {
  return ratio(key) < kWinningRatio && sortedRatios(key)[turns[0].size() * 3 / 4] < 1;
}

Times Race::mediansOf(ArrayRef<Times> turns) {
  Times medians;
  for (StringRef key : turns.front().keys()) {
    auto seconds = map_to_vector(turns, [&](const Times &turn) { return turn.lookup(key); });
    sort(seconds);
    medians[key] = seconds[seconds.size() / 2];
  }
  return medians;
}

} // namespace pleat::tune
