// The routines that compiled code calls besides libc. Each file here is built, with Pleat, into
// assembly for the plainest CPU of each architecture. A program gets a private copy of the files
// that it uses, so it needs no library of Pleat's, and compiling it optimizes none of this.
//
// The backend defines the `__pleat_` symbols that no file here does.

#ifndef PLEAT_BACKEND_SUPPORT_SUPPORT_H
#define PLEAT_BACKEND_SUPPORT_SUPPORT_H

#include "Libc.h"
#include "Tables.h"

#pragma GCC visibility push(hidden)

typedef const char *Failure;

typedef union {
  float value;
  uint32_t bits;
} Float;

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.seconds * 1'000'000'000 + time.nanoseconds;
}

/// The name of a feature that the program needs and this CPU lacks, or null.
const char *__pleat_missing_feature(void);

const struct Cpus *__pleat_find_cpus(void);

/// How many threads the host wants for this thread's work, however many CPUs there are.
int64_t __pleat_wanted_threads(void);

#endif // PLEAT_BACKEND_SUPPORT_SUPPORT_H
