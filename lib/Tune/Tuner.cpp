// A round changes the plan of every costly group at once, since each has a clock of its own. Those
// that seem faster are compiled again without the others, and kept if they win a longer race.

#include "Tune/Tuner.h"

#include "Explain/Findings.h"
#include "Runtime/Supervisor.h"
#include "Support/Sorting.h"
#include "Tune/Descent.h"
#include "Tune/Race.h"
#include "Tune/Results.h"

#include "llvm/Support/FormatVariadic.h"

#include <chrono>
#include <map>

using namespace llvm;

namespace pleat::tune {
namespace {

using explain::formatTime;

/// A group with less of a call's time is left alone.
constexpr double kLeastShare = 0.005;
/// Of a challenger's time over the incumbent's: past the first, one turn is enough, and under the
/// second it gets a longer race.
constexpr double kHopelessRatio = 1.3, kPromisingRatio = 0.99;
/// A whole call may seem this much slower by chance.
constexpr double kNoiseRatio = 1.015;
/// A long race takes a tenth of the budget, within these.
constexpr int kFewestTurns = 4, kMostTurns = 16;
constexpr double kSecondsBetweenNews = 2;

/// Pins to try for the groups with one key.
struct Challenge {
  std::string key;
  Plan pins;
};

using Build = std::shared_ptr<ProfiledKernel>;

const GroupReport *findGroup(const Build &build, StringRef key) {
  auto found = find_if(build->groups, [&](const GroupReport &group) { return group.key == key; });
  return found == build->groups.end() ? nullptr : &*found;
}

std::string onOneLine(const Plan &plan) {
  SmallVector<StringRef> lines;
  std::string text = printPlan(plan);
  SplitString(text, lines, "\n");
  return join(map_range(lines, [](StringRef line) { return line.ltrim(); }), " ");
}

class Tuner {
public:
  Tuner(Profiler &profiler, const TunerOptions &options) : profiler(profiler), options(options) {}

  Error run(mlir::ModuleOp source) {
    say("compiling and timing @" + profiler.entry.name);
    if (Error error = compile(nullptr).moveInto(untuned))
      return error;
    results.emplace(profiler, source, *untuned->kernel);
    if (Error error = begin())
      return error;
    bool isExhausted = false;
    // A round may end in a long race, and so does the search.
    for (double round = elapsed();
         !isExhausted &&
         elapsed() + round + 2 * longTurns() * secondsOfPair() < options.budgetSeconds;) {
      std::vector<Challenge> challenges = drawChallenges();
      isExhausted = challenges.empty();
      double before = elapsed();
      if (Error error = screen(challenges))
        return error;
      round = std::min(round, elapsed() - before);
      if (elapsed() - lastNews > kSecondsBetweenNews)
        say(formatv("{0} plans timed; a call takes {1}", timed, formatTime(times[kWholeCall])));
    }
    return finish(isExhausted);
  }

private:
  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void say(const Twine &news) {
    lastNews = elapsed();
    errs() << formatv("[{0,5:F1} s] ", lastNews) << news << "\n";
  }

  double secondsOfPair() const { return 2 * secondsOfTurn(times.lookup(kWholeCall)); }

  int longTurns() const {
    return static_cast<int>(
        std::clamp<double>(options.budgetSeconds / 10 / secondsOfPair(), kFewestTurns, kMostTurns));
  }

  bool isCostly(StringRef key) const {
    return times.lookup(key) >= kLeastShare * times.lookup(kWholeCall);
  }

  bool isTuned(const GroupReport &group) const {
    const GroupReport *plain = findGroup(untuned, group.key);
    return !plain || plain->plan != group.plan;
  }

  Expected<Build> compile(std::shared_ptr<PlanBook> plans) {
    Expected<ProfiledKernel> build = profiler.compile(std::move(plans));
    if (!build)
      return build.takeError();
    return std::make_shared<ProfiledKernel>(std::move(*build));
  }

  /// Takes up the plans to start from, and times them.
  Error begin() {
    best = untuned;
    if (Error error = takeTurn(*untuned).moveInto(untunedTimes))
      return error;
    times = untunedTimes;
    for (const Finding &finding : listFindings(untuned->groups))
      logTrial(*finding.report, *untuned, times, 1);
    Build given;
    if (options.start)
      if (Error error = compile(options.start).moveInto(given))
        return error;
    if (given && any_of(given->groups, [&](const GroupReport &group) { return isTuned(group); })) {
      if (std::optional<Mismatch> mismatch = results->check(*given->kernel))
        return createStringError(profiler.entry.place + "with the plans to start from, " +
                                 mismatch->message);
      best = given;
      if (Error error = takeTurn(*best).moveInto(times))
        return error;
      for (const GroupReport &group : best->groups)
        if (isTuned(group))
          descents[group.key].adopt(group.plan, group.plan);
    }
    std::vector<Finding> findings = rank();
    say(formatv("a call takes {0}; {1} group(s) to tune", formatTime(times[kWholeCall]),
                count_if(findings, [&](auto &each) { return isCostly(each.report->key); })));
    return options.keep(findings);
  }

  std::vector<Finding> rank() const {
    std::vector<Finding> findings = listFindings(best->groups);
    for (Finding &finding : findings) {
      StringRef key = finding.report->key;
      finding = {finding.report, times.lookup(key), untunedTimes.lookup(key),
                 isCostly(key) || isTuned(*finding.report)};
    }
    sortBy(findings, [](const Finding &finding) { return -finding.seconds; });
    return findings;
  }

  std::vector<Challenge> drawChallenges() {
    std::vector<Challenge> challenges;
    for (const Finding &finding : rank())
      if (const std::string &key = finding.report->key; isCostly(key))
        if (std::optional<Plan> pins = descents[key].next(finding.report->plan))
          challenges.push_back({key, std::move(*pins)});
    return challenges;
  }

  /// The best plans, but for `challenges`. Null if that goes wrong, which `mismatch` then tells.
  Build compileWith(ArrayRef<Challenge> challenges, std::optional<Mismatch> &mismatch) {
    auto book = std::make_shared<PlanBook>(PlanBook{.isLenient = true});
    std::string target = keyOfTarget(profiler.request.compiler.codegen.target);
    for (const auto &[key, descent] : descents) {
      const auto *own = find_if(challenges, [&](const Challenge &each) { return each.key == key; });
      book->entries.push_back({.target = target,
                               .formula = key,
                               .plan = own == challenges.end() ? descent.pins : own->pins,
                               .wasUsed = true});
    }
    Build build;
    onCrashNote(describe(challenges));
    if (Error error = compile(book).moveInto(build))
      mismatch = {"the program fails: " + StringRef(toString(std::move(error))).rtrim().str()};
    else
      mismatch = results->check(*build->kernel);
    return mismatch ? nullptr : build;
  }

  std::string describe(ArrayRef<Challenge> challenges) const {
    std::string notes;
    for (const auto &[key, pins] : challenges)
      notes += formatv("note: the plan is {0}, for the formula {1} of {2}\n", onOneLine(pins), key,
                       options.describe(*findGroup(best, key)));
    return notes;
  }

  Error complain(ArrayRef<Challenge> challenges, const Mismatch &mismatch) {
    if (!std::exchange(isKnownSteady, true)) {
      Expected<Build> again = compile(nullptr);
      if (!again)
        return again.takeError();
      if (results->check(*(*again)->kernel))
        return createStringError(profiler.entry.place + "the results of @" + profiler.entry.name +
                                 " change from run to run, so no plan can be checked");
    }
    faults += mismatch.isCertain;
    errs() << profiler.entry.place
           << (mismatch.isCertain ? "error: a fault of the compiler: "
                                  : "warning: rounding or a fault of the compiler: ")
           << "under a plan that is passed over, " << mismatch.message << "\n"
           << describe(challenges);
    return Error::success();
  }

  void logTrial(const GroupReport &group, const ProfiledKernel &build, const Times &measured,
                double ratio) {
    auto copies =
        count_if(build.groups, [&](const GroupReport &each) { return each.key == group.key; });
    options.trials << formatv(R"({{"formula": "{0}", "plan": {1}, "cycles": {2}, "seconds": {3}, )"
                              R"("ratio": {4}, "text": {5}})"
                              "\n",
                              group.key, onOneLine(group.plan), json::Value(group.cycles),
                              json::Value(measured.lookup(group.key) / copies), json::Value(ratio),
                              json::Value(json::fixUTF8(group.formula)));
    options.trials.flush();
  }

  /// Times the challenges briefly, and gives those with promise their chance.
  Error screen(std::vector<Challenge> challenges) {
    // One that was drawn before another's gain may have lost its group.
    erase_if(challenges, [&](const Challenge &each) { return !findGroup(best, each.key); });
    if (challenges.empty())
      return Error::success();
    std::optional<Mismatch> mismatch;
    Build build = compileWith(challenges, mismatch);
    if (!build && challenges.size() > 1) {
      auto middle = challenges.begin() + std::ssize(challenges) / 2;
      Error error = screen({challenges.begin(), middle});
      return error ? std::move(error) : screen({middle, challenges.end()});
    }
    if (!build)
      return complain(challenges, *mismatch);
    // A group's formula changes if an earlier one lays out its results in another way.
    erase_if(challenges, [&](const Challenge &each) {
      const GroupReport *group = findGroup(build, each.key);
      return !group || !descents[each.key].isNew(group->plan);
    });
    if (challenges.empty())
      return Error::success();

    Race race(*best, *build);
    if (Error error = race.run(1))
      return error;
    if (any_of(challenges, [&](auto &each) { return race.ratio(each.key) < kHopelessRatio; }))
      if (Error error = race.run(longTurns() > kFewestTurns ? 3 : 1))
        return error;
    Times measured = race.challengerTimes();
    for (const Challenge &each : challenges)
      if (double ratio = race.ratio(each.key); std::isfinite(ratio))
        logTrial(*findGroup(build, each.key), *build, measured, ratio);
    timed += challenges.size();
    erase_if(challenges, [&](auto &each) { return race.ratio(each.key) >= kPromisingRatio; });
    sortBy(challenges, [&](auto &each) { return (race.ratio(each.key) - 1) * times[each.key]; });
    build.reset();
    return confirm(std::move(challenges));
  }

  /// Keeps those of the challenges that win, in a new build, without slowing the rest. They come
  /// with the most promising first.
  Error confirm(std::vector<Challenge> challenges) {
    while (!challenges.empty()) {
      std::optional<Mismatch> mismatch;
      Build build = compileWith(challenges, mismatch);
      if (!build)
        return complain(challenges, *mismatch);
      Race race(*best, *build);
      if (Error error = race.run(longTurns()))
        return error;
      size_t count = challenges.size();
      erase_if(challenges, [&](const Challenge &each) { return !race.isWon(each.key); });
      if (challenges.size() == count && race.ratio(kWholeCall) < kNoiseRatio)
        return adopt(challenges, build, race);
      if (challenges.size() == count)
        challenges.resize(count / 2);
      if (elapsed() > options.budgetSeconds)
        break;
    }
    return Error::success();
  }

  Error adopt(ArrayRef<Challenge> challenges, Build build, const Race &race) {
    best = std::move(build);
    times = race.challengerTimes();
    if (Error error = options.keep(rank()))
      return error;
    for (const auto &[key, pins] : challenges) {
      const GroupReport &group = *findGroup(best, key);
      descents[key].adopt(pins, group.plan);
      say(formatv("{0:F2} times as fast with {1}: {2}", 1 / race.ratio(key),
                  onOneLine(descents[key].pins),
                  StringRef(options.describe(group)).split(" (").first));
    }
    return Error::success();
  }

  Error finish(bool isExhausted) {
    onCrashNote("");
    std::string verdict = "none is faster than the cost model's";
    if (any_of(best->groups, [&](const GroupReport &group) { return isTuned(group); })) {
      Race race(*untuned, *best);
      if (Error error = race.run(longTurns()))
        return error;
      untunedTimes = race.incumbentTimes();
      times = race.challengerTimes();
      if (race.ratio(kWholeCall) < kNoiseRatio) {
        verdict = formatv("a call takes {0}, and {1} untuned", formatTime(times[kWholeCall]),
                          formatTime(untunedTimes[kWholeCall]));
      } else {
        best = untuned;
        times = untunedTimes;
      }
    }
    say(formatv("{0} plans timed, and {1}; {2}", timed,
                isExhausted ? "no more are worth it" : "the budget is spent", verdict));
    Error error = options.keep(rank());
    if (error || faults == 0)
      return error;
    return createStringError(
        formatv("the compiler went wrong under {0} plan(s); the file has none of them", faults));
  }

  Profiler &profiler;
  const TunerOptions &options;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  double lastNews = 0;
  Build untuned, best;
  Times untunedTimes, times;
  std::optional<Results> results;
  std::map<std::string, Descent> descents;
  size_t timed = 0, faults = 0;
  bool isKnownSteady = false;
};

} // namespace

std::vector<Finding> listFindings(ArrayRef<GroupReport> groups) {
  std::vector<Finding> findings;
  StringSet<> keys;
  for (const GroupReport &group : groups)
    if (!group.key.empty() && group.plan != Plan() && keys.insert(group.key).second)
      findings.push_back({&group});
  return findings;
}

Error search(Profiler &profiler, mlir::ModuleOp source, const TunerOptions &options) {
  return Tuner(profiler, options).run(source);
}

} // namespace pleat::tune
