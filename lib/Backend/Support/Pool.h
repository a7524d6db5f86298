// The workers of a process. All of Pleat's libraries in it share one pool, so that they neither
// oversubscribe the CPUs nor spin against each other. A worker runs the code of the library that
// started it, and ends when that library goes; the next caller then starts another.

#ifndef PLEAT_BACKEND_SUPPORT_POOL_H
#define PLEAT_BACKEND_SUPPORT_POOL_H

#include "FloatMode.h"
#include "Support.h"

#include <stdatomic.h>

/// Libraries share a pool only if this is the same. Raise it with any change to the structs here,
/// or to how they are used.
#define POOL_VERSION 1

constexpr int kMostWorkers = 1023;

typedef void Chunk(void *captures, int64_t chunk, int64_t chunks, Failure *failure);

typedef struct {
  Chunk *run;
  void *captures;
  int64_t chunks;
  FloatMode mode;
  int callersCpu;
  uint64_t maskHash;
  const struct Cpus *cpus;
} Job;

/// The chunks that one thread starts with. The shares of a job form a ring.
typedef struct Share {
  _Atomic int64_t next;
  int64_t end;
  struct Share *neighbour;
  /// The first failure that the share's thread met.
  Failure failure;
  int64_t failedChunk;
} Share;

/// A caller takes a worker from `kAbsent` or `kIdle` to `kReserved`, and in the end back. Between:
///
///     kReserved -> kOffered -> kWorking (-> kAwaited) -> kReserved
///                     \-> kReserved, if the caller finishes before the worker comes
enum { kAbsent, kIdle, kReserved, kOffered, kWorking, kAwaited, kLeaving };

typedef struct {
  alignas(64) Share share;
  _Atomic uint32_t state;
  atomic_bool sleeps;
  atomic_bool mustLeave;
  const Job *job;
  /// Stands for the library that started the thread.
  alignas(64) const void *_Atomic home;
  pthread_t thread;
} Worker;

typedef struct {
  /// The process whose threads these are; negative while a forked child clears the pool.
  _Atomic int32_t process;
  int32_t libraries;
  /// Sleeping workers wait for this to change.
  _Atomic uint32_t alarms;
  _Atomic int32_t callers;
  /// After a thread could not start.
  _Atomic int64_t retryAt;
  /// The time that sharing has lately lost, less what it has gained, and until when short work
  /// stays with its caller because of that.
  _Atomic int64_t debt;
  _Atomic int64_t restUntil;
  /// Since sharing last paid well.
  _Atomic int64_t rests;
  Worker workers[kMostWorkers];
} Pool;

/// Null if there is none to be had. Otherwise, call `__pleat_release_pool` when done with it.
Pool *__pleat_hold_pool(void);
void __pleat_release_pool(void);

/// Gives a reserved worker a thread, which calls `serve`.
bool __pleat_start_worker(Pool *pool, Worker *worker, void *(*serve)(void *));

static inline void sleepWhile(_Atomic uint32_t *word, uint32_t value, uint32_t bits) {
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, NULL, NULL, bits);
}

static inline void wake(_Atomic uint32_t *word, uint32_t bits) {
  syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, INT32_MAX, NULL, NULL, bits);
}

/// One system call wakes all the workers whose bits it is given.
static inline uint32_t alarmBit(const Pool *pool, const Worker *worker) {
  return 1U << (worker - pool->workers) % 32;
}

static inline void ringAlarms(Pool *pool, uint32_t bits) {
  ++pool->alarms;
  wake(&pool->alarms, bits);
}

/// This library's way to the pool.
extern Pool *_Atomic __pleat_pool;

#endif // PLEAT_BACKEND_SUPPORT_POOL_H
