// The clocks behind `kEnterGroup` and `kLeaveGroup`.

#ifndef PLEAT_RUNTIME_PROBES_H
#define PLEAT_RUNTIME_PROBES_H

#include "Plan/Report.h"

#include <deque>
#include <mutex>

namespace pleat {

/// While one exists, the probes count for it. Otherwise they do nothing.
class Probes {
public:
  explicit Probes(size_t groups);
  Probes(const Probes &) = delete;
  Probes &operator=(const Probes &) = delete;
  ~Probes();

  static void enter();
  static void leave(int64_t group, int64_t operations, int64_t bytes);

  /// What was counted since the last time, in `calls` that took `seconds`, as a mean for one call.
  /// The groups have no reports. No thread may be in a group.
  Profile take(int64_t calls, double seconds);

private:
  struct Tally {
    double calls = 0, nanoseconds = 0, operations = 0, bytes = 0;
  };
  /// A group that has been entered, and the time of those that ran inside it.
  struct Visit {
    int64_t start;
    double inner;
  };
  struct alignas(64) ThreadLog {
    std::vector<Tally> groups;
    std::vector<Visit> open;
  };

  ThreadLog &logOfThisThread();
  void calibrate();

  size_t groups;
  uint64_t identity;
  std::mutex mutex;
  std::deque<ThreadLog> logs;
  /// The nanoseconds that an empty group reads as, and that its probes take in all.
  double emptyReading = 0, emptyCost = 0;
};

} // namespace pleat

#endif // PLEAT_RUNTIME_PROBES_H
