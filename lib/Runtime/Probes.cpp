#include "Runtime/Probes.h"

#include <chrono>

namespace pleat {
namespace {

/// A run is timed well if it takes this many times as long as its probes.
constexpr double kLeastClearRun = 2;

Probes *activeProbes = nullptr;

int64_t readClock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

} // namespace

Probes::Probes(size_t groups) : groups(groups) {
  static uint64_t made = 0;
  identity = ++made;
  activeProbes = this;
  if (groups > 0)
    calibrate();
}

Probes::~Probes() { activeProbes = nullptr; }

void Probes::calibrate() {
  constexpr int kTrials = 10, kRuns = 200;
  double reading = INFINITY, cost = INFINITY;
  for (int trial = 0; trial < kTrials; ++trial) {
    int64_t start = readClock();
    for (int run = 0; run < kRuns; ++run) {
      enter();
      leave(0, 0, 0);
    }
    cost = std::min(cost, static_cast<double>(readClock() - start) / kRuns);
    reading = std::min(reading, std::exchange(logOfThisThread().groups[0], {}).nanoseconds / kRuns);
  }
  emptyReading = reading;
  emptyCost = cost;
}

Probes::ThreadLog &Probes::logOfThisThread() {
  thread_local std::pair<uint64_t, ThreadLog *> own;
  if (own.first != identity) {
    std::scoped_lock lock(mutex);
    own = {identity, &logs.emplace_back(ThreadLog{std::vector<Tally>(groups)})};
  }
  return *own.second;
}

void Probes::enter() {
  if (!activeProbes)
    return;
  Visit &visit = activeProbes->logOfThisThread().open.emplace_back();
  visit.start = readClock();
}

void Probes::leave(int64_t group, int64_t operations, int64_t bytes) {
  if (!activeProbes)
    return;
  int64_t end = readClock();
  ThreadLog &log = activeProbes->logOfThisThread();
  Visit visit = log.open.back();
  log.open.pop_back();
  double elapsed = static_cast<double>(end - visit.start) - activeProbes->emptyReading;
  if (!log.open.empty())
    log.open.back().inner += elapsed + activeProbes->emptyCost;
  Tally &tally = log.groups[group];
  ++tally.calls;
  tally.nanoseconds += elapsed - visit.inner;
  tally.operations += static_cast<double>(operations);
  tally.bytes += static_cast<double>(bytes);
}

Profile Probes::take(int64_t calls, double seconds) {
  auto count = static_cast<double>(calls);
  Profile profile{.groups = std::vector<GroupProfile>(groups)};
  for (ThreadLog &log : logs) {
    double runs = 0;
    for (auto [group, counted] : llvm::zip_equal(profile.groups, log.groups)) {
      Tally tally = std::exchange(counted, {});
      runs += tally.calls;
      group.calls += tally.calls;
      group.operations += tally.operations;
      group.bytes += tally.bytes;
      group.seconds = std::max(group.seconds, 1e-9 * tally.nanoseconds);
      group.isRough |= tally.nanoseconds < kLeastClearRun * emptyCost * tally.calls;
    }
    profile.clockSeconds = std::max(profile.clockSeconds, 1e-9 * emptyCost * runs / count);
  }
  double inside = 0;
  for (GroupProfile &group : profile.groups) {
    for (double *sum : {&group.calls, &group.seconds, &group.operations, &group.bytes})
      *sum /= count;
    inside += group.seconds;
  }
  profile.seconds = std::max(seconds / count - profile.clockSeconds, 0.0);
  // Threads may be busy with different groups at once.
  if (inside > seconds / count)
    for (GroupProfile &group : profile.groups)
      group.seconds *= seconds / count / inside;
  return profile;
}

} // namespace pleat
