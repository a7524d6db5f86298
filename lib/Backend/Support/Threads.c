// Runs the chunks of a parallel loop. Each thread starts on a share of its own, so that from one
// loop to the next it finds its data in its cache, and then claims what is left of the others'. The
// caller is one of them. It takes back an offer that no worker has accepted, and so waits only for
// chunks that are under way. Even that can cost more than it gains, on a machine so busy that a
// worker loses its CPU; callers then do without workers for a while.

#include "Pool.h"

/// How long a thread looks for news before it sleeps. Waking it takes about a quarter of that.
constexpr int64_t kSpinNanoseconds = 200'000;
/// After this long, a worker that spins lets any other thread have its CPU.
constexpr int64_t kGreedyNanoseconds = 5'000;
/// For a loop whose iterations are the program's own, and may differ in their work.
constexpr int64_t kChunksPerThread = 8;

/// What it costs a caller to wake workers that then do nothing.
constexpr int64_t kOfferNanoseconds = 20'000;
/// A debt of more starts a rest, and no more than the credit of earlier gains is set against it.
constexpr int64_t kMostDebt = 200'000, kMostCredit = 10'000'000;
/// A rest is as long as the debt at first, and doubles this many times while the losses go on. By
/// then, trying again costs a few percent.
constexpr int64_t kMostDoublings = 5, kLongestRest = 200'000'000;
/// The scheduler counts work in parts of about this long.
constexpr int64_t kPartNanoseconds = 10'000;

static void relax(void) {
  for (int i = 0; i < 4; ++i) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __builtin_arm_isb(15);
#endif
  }
}

static bool change(Worker *worker, uint32_t from, uint32_t to) {
  return worker->state == from && atomic_compare_exchange_strong(&worker->state, &from, to);
}

/// Gives the number of chunks that this thread ran.
static int64_t work(const Job *job, Share *own) {
  int64_t done = 0;
  Share *share = own;
  do {
    for (int64_t chunk; share->next < share->end && (chunk = share->next++) < share->end;) {
      Failure failure = NULL;
      ++done;
      job->run(job->captures, chunk, job->chunks, &failure);
      if (failure && (!own->failure || chunk < own->failedChunk)) {
        own->failure = failure;
        own->failedChunk = chunk;
      }
    }
    share = share->neighbour;
  } while (share != own);
  return done;
}

// Workers.

/// False if the worker is to end.
static bool acceptOffer(Pool *pool, Worker *worker, bool maySpin) {
  for (int64_t start = maySpin ? nanoseconds() : 0;;) {
    if (change(worker, kOffered, kWorking))
      return true;
    if (worker->mustLeave && change(worker, kIdle, kLeaving))
      return false;
    int64_t waited = nanoseconds() - start;
    if (waited < kGreedyNanoseconds) {
      relax();
    } else if (waited < kSpinNanoseconds || worker->mustLeave) {
      sched_yield();
    } else {
      uint32_t alarms = pool->alarms;
      worker->sleeps = true;
      if (worker->state != kOffered && !worker->mustLeave)
        sleepWhile(&pool->alarms, alarms, alarmBit(pool, worker));
      worker->sleeps = false;
      start = nanoseconds();
    }
  }
}

/// The system may keep waking a worker on its caller's CPU, while a virtual one is halted.
static void leaveCpu(int cpu, const struct Cpus *cpus) {
  struct Cpus others = *cpus;
  if (cpu < 0 || cpu >= 8 * (int)sizeof others.mask)
    return;
  others.mask[cpu / 64] &= ~(1UL << cpu % 64);
  sched_setaffinity(0, sizeof others.mask, others.mask);
  sched_setaffinity(0, sizeof cpus->mask, cpus->mask);
}

static void *serve(void *data) {
  Worker *worker = data;
  pthread_setname_np(pthread_self(), "pleat");
  uint64_t maskHash = 0;
  for (bool hasOwnCpu = true; acceptOffer(__pleat_pool, worker, hasOwnCpu);) {
    const Job *job = worker->job;
    if (job->maskHash != maskHash)
      sched_setaffinity(0, sizeof job->cpus->mask, job->cpus->mask);
    maskHash = job->maskHash;
    // On its caller's CPU, a worker would only take turns with it. It may wake up on another.
    if (sched_getcpu() == job->callersCpu)
      leaveCpu(job->callersCpu, job->cpus);
    hasOwnCpu = sched_getcpu() != job->callersCpu;
    if (hasOwnCpu) {
      switchFloatMode(job->mode);
      work(job, &worker->share);
    }
    if (atomic_exchange(&worker->state, kReserved) == kAwaited)
      wake(&worker->state, UINT32_MAX);
  }
  return NULL;
}

// Callers.

static Worker *workerOf(Share *share) { return (Worker *)share; }

static bool reserve(Pool *pool, Worker *worker) {
  if (!worker->mustLeave && change(worker, kIdle, kReserved))
    return true;
  if (!change(worker, kAbsent, kReserved))
    return false;
  if (__pleat_start_worker(pool, worker, serve))
    return true;
  worker->state = kAbsent;
  return false;
}

/// Joins the shares of free workers to the ring of `own`, and gives its size.
static int64_t gatherTeam(Pool *pool, Share *own, int64_t wanted, int64_t spareCpus) {
  int64_t size = 1;
  Share *last = own;
  for (int64_t i = 0; i < min(spareCpus, kMostWorkers) && size < wanted; ++i) {
    if (reserve(pool, &pool->workers[i])) {
      last = last->neighbour = &pool->workers[i].share;
      ++size;
    }
  }
  last->neighbour = own;
  return size;
}

static void offer(Pool *pool, const Job *job, Share *own, int64_t size) {
  Share *share = own;
  for (int64_t i = 0; i < size; ++i, share = share->neighbour) {
    atomic_store_explicit(&share->next, i * job->chunks / size, memory_order_relaxed);
    share->end = (i + 1) * job->chunks / size;
    share->failure = NULL;
  }
  uint32_t sleepers = 0;
  while ((share = share->neighbour) != own) {
    Worker *worker = workerOf(share);
    worker->job = job;
    worker->state = kOffered;
    if (worker->sleeps)
      sleepers |= alarmBit(pool, worker);
  }
  if (sleepers)
    ringAlarms(pool, sleepers);
}

static void await(Worker *worker) {
  for (int64_t start = nanoseconds(); worker->state != kReserved;) {
    if (nanoseconds() - start < kSpinNanoseconds) {
      relax();
    } else {
      change(worker, kWorking, kAwaited);
      sleepWhile(&worker->state, kAwaited, UINT32_MAX);
    }
  }
}

/// Leaves in `own` the failure of the first chunk that had one.
static void disband(Share *own) {
  for (Share *share = own->neighbour; share != own; share = share->neighbour)
    change(workerOf(share), kOffered, kReserved);
  for (Share *share = own->neighbour; share != own; share = share->neighbour)
    await(workerOf(share));
  // Until here, a worker may have been reading any share of the ring.
  for (Share *next = own->neighbour; next != own;) {
    Share *share = next;
    next = share->neighbour;
    if (share->failure && (!own->failure || share->failedChunk < own->failedChunk)) {
      own->failure = share->failure;
      own->failedChunk = share->failedChunk;
    }
    atomic_store_explicit(&workerOf(share)->state, kIdle, memory_order_release);
  }
}

static void keepAccount(Pool *pool, int64_t gain, int64_t now) {
  int64_t debt = -min(gain - pool->debt, kMostCredit);
  if (debt > kMostDebt) {
    pool->restUntil = now + min(debt << min(pool->rests++, kMostDoublings), kLongestRest);
    debt = 0;
  } else if (debt == -kMostCredit && pool->rests) {
    pool->rests = 0;
  }
  atomic_store_explicit(&pool->debt, debt, memory_order_relaxed);
}

static int64_t allowedThreads(int64_t most) {
  if (most <= 1)
    return 1;
  int64_t cpus = __pleat_find_cpus()->count;
  return min(min(most, cpus), __pleat_wanted_threads());
}

/// How many threads should now share work of that many parts.
int64_t __pleat_count_threads(int64_t parts) {
  int64_t threads = allowedThreads(parts);
  Pool *pool = threads > 1 ? __pleat_hold_pool() : NULL;
  if (!pool)
    return 1;
  // Work that would outlast a rest is shared all the same.
  bool rests = parts < (pool->restUntil - nanoseconds()) / kPartNanoseconds;
  __pleat_release_pool();
  return rests ? 1 : threads;
}

/// Runs a loop of that many iterations on at most `cap` threads.
void __pleat_parallel(Chunk *run, void *captures, int64_t iterations, int64_t cap,
                      Failure *failure) {
  int64_t threads = allowedThreads(min(iterations, cap));
  Pool *pool = threads > 1 ? __pleat_hold_pool() : NULL;
  if (!pool)
    return run(captures, 0, 1, failure);

  const struct Cpus *cpus = __pleat_find_cpus();
  alignas(64) Share own;
  int64_t size = gatherTeam(pool, &own, threads, cpus->count - ++pool->callers);
  int64_t chunks = min(iterations, size * kChunksPerThread);
  alignas(64)
      Job job = {run, captures, chunks, getFloatMode(), sched_getcpu(), cpus->maskHash, cpus};
  offer(pool, &job, &own, size);
  int64_t start = nanoseconds(), done = work(&job, &own), finish = nanoseconds();
  disband(&own);
  int64_t end = nanoseconds();
  if (size > 1 && done > 0)
    keepAccount(pool,
                done == chunks ? -kOfferNanoseconds
                               : (finish - start) / done * (chunks - done) - (end - finish),
                end);
  --pool->callers;
  __pleat_release_pool();
  if (own.failure)
    *failure = own.failure;
}
