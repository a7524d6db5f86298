// How a library finds the pool, and how the pool outlives a `dlclose` and a `fork`.

#include "Pool.h"

constexpr size_t kWorkerStackBytes = 8 << 20;
constexpr int64_t kRetryNanoseconds = 100'000'000;

Pool *_Atomic __pleat_pool;

/// The calls of this library that hold the pool, and `kClosed` once the library is going. The upper
/// half is their process, as a forked child must forget the calls of its parent.
static _Atomic uint64_t __pleat_holders;
constexpr uint64_t kClosed = 1 << 30;

// Libraries find each other's `__pleat_pool` through an ELF note. A symbol would be hidden by
// RTLD_LOCAL, or else keep its library from ever being unloaded.

typedef struct {
  uint32_t nameBytes, dataBytes, type;
  char name[4];
  int32_t distanceToPool;
} Note;

#define STRING(text) #text
#define EXPANDED(macro) STRING(macro)
__asm__(".pushsection .note.pleat, \"a\", %note\n"
        ".balign 4\n"
        ".long 4, 4, " EXPANDED(POOL_VERSION) "\n"
                                              ".asciz \"Plt\"\n"
                                              ".long __pleat_pool - .\n"
                                              ".popsection");

static int adoptFrom(struct LoadedFile *file, size_t, void *) {
  for (const struct Segment *segment = file->segments;
       segment != file->segments + file->segmentCount; ++segment) {
    if (segment->type != PT_NOTE || segment->alignment != 4)
      continue;
    const char *next = (const char *)file->base + segment->address, *end = next + segment->bytes;
    while (end - next >= (ptrdiff_t)sizeof(Note)) {
      const Note *note = (const Note *)next;
      next += offsetof(Note, name) + (note->nameBytes + 3L & -4) + (note->dataBytes + 3L & -4);
      if (note->type != POOL_VERSION || note->nameBytes != 4 || note->dataBytes != 4 ||
          __builtin_memcmp(note->name, "Plt", 4) != 0)
        continue;
      Pool *pool = *(Pool * _Atomic *)((uintptr_t)&note->distanceToPool + note->distanceToPool);
      if (pool) {
        ++pool->libraries;
        __pleat_pool = pool;
        return 1;
      }
    }
  }
  return 0;
}

// The next two are callbacks only so that they run under the loader's lock, which is the one lock
// that all libraries know.

static int joinPool(struct LoadedFile *, size_t, void *) {
  if (__pleat_pool || dl_iterate_phdr(adoptFrom, NULL))
    return 1;
  Pool *pool = mmap(NULL, sizeof(Pool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pool != MAP_FAILED) {
    pool->process = getpid();
    pool->libraries = 1;
    __pleat_pool = pool;
  }
  return 1;
}

static int leavePool(struct LoadedFile *, size_t, void *) {
  Pool *pool = atomic_exchange(&__pleat_pool, NULL);
  if (--pool->libraries == 0)
    munmap(pool, sizeof(Pool));
  return 1;
}

/// A forked child has its parent's pool, and none of the threads.
static bool takeOver(Pool *pool, int32_t self) {
  int32_t owner = pool->process;
  if (owner == self)
    return true;
  if (owner == -self || !atomic_compare_exchange_strong(&pool->process, &owner, -self))
    return false;
  pool->callers = 0;
  memset(pool->workers, 0, sizeof pool->workers);
  pool->process = self;
  return true;
}

Pool *__pleat_hold_pool(void) {
  uint64_t self = getpid(), old = __pleat_holders;
  while (!atomic_compare_exchange_weak(
      &__pleat_holders, &old, (old >> 32 == self ? old : self << 32 | (old & kClosed)) + 1))
    ;
  if (!(old & kClosed)) {
    if (!__pleat_pool)
      dl_iterate_phdr(joinPool, NULL);
    if (__pleat_pool && takeOver(__pleat_pool, self))
      return __pleat_pool;
  }
  __pleat_release_pool();
  return NULL;
}

void __pleat_release_pool(void) { --__pleat_holders; }

/// A new thread has its maker's mask. The host's signals are not for it, but its own faults are.
static void blockSignals(sigset_t *old) {
  static const uint8_t kFaults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
  sigset_t signals;
  sigfillset(&signals);
  for (size_t i = 0; i < sizeof kFaults; ++i)
    sigdelset(&signals, kFaults[i]);
  pthread_sigmask(SIG_SETMASK, &signals, old);
}

bool __pleat_start_worker(Pool *pool, Worker *worker, void *(*serve)(void *)) {
  pthread_attr_t attributes;
  if (nanoseconds() < pool->retryAt || pthread_attr_init(&attributes) != 0)
    return false;
  pthread_attr_setstacksize(&attributes, kWorkerStackBytes);
  sigset_t callers;
  blockSignals(&callers);
  bool hasStarted = pthread_create(&worker->thread, &attributes, serve, worker) == 0;
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
  pthread_attr_destroy(&attributes);
  if (hasStarted)
    worker->home = &__pleat_pool;
  else
    pool->retryAt = nanoseconds() + kRetryNanoseconds;
  return hasStarted;
}

/// Ends the threads that run this library's code.
__attribute__((destructor)) void __pleat_close_pool(void) {
  uint64_t self = getpid(), holders = atomic_fetch_or(&__pleat_holders, kClosed);
  Pool *pool = __pleat_pool;
  // A call can be under way only if the process is exiting.
  if (!pool || (holders >> 32 == self && (uint32_t)holders != 0))
    return;
  bool isOurs = pool->process == (int32_t)self;
  for (Worker *worker = pool->workers; isOurs && worker != pool->workers + kMostWorkers; ++worker) {
    if (worker->home != &__pleat_pool)
      continue;
    worker->mustLeave = true;
    ringAlarms(pool, alarmBit(pool, worker));
    pthread_join(worker->thread, NULL);
    worker->home = NULL;
    worker->mustLeave = false;
    worker->state = kAbsent;
  }
  dl_iterate_phdr(leavePool, NULL);
}
